#include "tests/support/unit.h"

#include <string.h>
#include <sys/resource.h>

#include "os/file.h"

int herd_test_setup(void **state) {
#ifndef __SANITIZE_ADDRESS__ /* No damaged input may make Herd ask for much memory. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){1 << 30, 1 << 30});
#endif
    herd_handle_fatal_signals();
    *state = herd_ctx_new(NULL);
    return 0;
}

int herd_test_teardown(void **state) {
    herd_ctx_free(*state);
    return 0;
}

void herd_test_expect_error(herd_ctx *cx, const char *part, const char *file, int line) {
    const char *error = herd_error(cx);
    if (part ? error && strstr(error, part) : !error)
        return;
    print_error("expected: %s\nfound: %s\n", part ? part : "no error", error ? error : "no error");
    _fail(file, line);
}
