#include "tests/support/files.h"

#include <stdio.h>

#include "io/in.h"
#include "os/file.h"
#include "tests/support/unit.h"

const char *herd_test_folder(herd_ctx *cx) {
    const char *path = herd_temporary_folder(cx);
    assert_no_error(cx);
    return path;
}

const char *herd_test_file(herd_ctx *cx, const char *folder, const char *name, const void *bytes,
                           size_t size) {
    const char *path = herd_format(cx, "%s/%s", folder, name);
    (void)remove(path);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

char *herd_test_bytes(herd_ctx *cx, const char *path, size_t *size) {
    char *bytes = herd_read_rest(herd_in_open_raw(cx, path), size);
    assert_no_error(cx);
    return bytes;
}
