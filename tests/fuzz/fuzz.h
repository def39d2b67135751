/* A fuzzer is one file here that defines fuzz(). Any input may fail; none may crash, hang or leak.
 */
#ifndef HERD_TESTS_FUZZ_H
#define HERD_TESTS_FUZZ_H

#include "base/ctx.h"

/* The input is given twice: as a file, and as its bytes with a terminator after them. */
void fuzz(herd_ctx *cx, const char *path, const char *bytes, size_t size);

/* Whether text could make Herd run a command, or open a file outside the working folder. */
bool fuzz_reaches_out(const char *text);

#endif
