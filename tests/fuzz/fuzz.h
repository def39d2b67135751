/* A fuzzer is one file here that defines fuzz(). Any input may fail; none may crash, hang or leak.
 */
#ifndef HERD_TESTS_FUZZ_H
#define HERD_TESTS_FUZZ_H

#include "base/ctx.h"

typedef struct {
    const char *bytes; /* With a terminator after them. */
    size_t size;
    const char *path; /* Of a file that holds the same. */
} fuzz_input;

void fuzz(herd_ctx *cx, fuzz_input input);

/* Whether text could make Herd run a command, or open a file outside the working folder. */
bool fuzz_reaches_out(const char *text);

#endif
