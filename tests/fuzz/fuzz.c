#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"

bool fuzz_reaches_out(const char *text) {
    return strpbrk(text, "|/") != NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int file = -1;
    if (file < 0)
        file = memfd_create("input", 0);
    if (ftruncate(file, (off_t)size) != 0 || pwrite(file, data, size, 0) != (ssize_t)size)
        abort();
    herd_logging.program = "fuzz";
    herd_logging.fd = -1;

    herd_ctx *cx = herd_ctx_new(NULL);
    char *bytes = herd_alloc(cx, size + 1, 1);
    memcpy(bytes, data, size);
    fuzz(cx, (fuzz_input){bytes, size, herd_format(cx, "/proc/self/fd/%d", file)});
    herd_ctx_free(cx);
    return 0;
}
