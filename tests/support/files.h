/* Files for C tests, which run in the root of the source tree. */
#ifndef HERD_TESTS_FILES_H
#define HERD_TESTS_FILES_H

#include "base/ctx.h"

#define EGS_DATA "tests/data/egs/"

/* A new folder, which is removed with all that it holds when cx is freed. */
const char *herd_test_folder(herd_ctx *cx);
/* Writes folder/name and returns its path. */
const char *herd_test_file(herd_ctx *cx, const char *folder, const char *name, const void *bytes,
                           size_t size);
/* The whole of a file. */
char *herd_test_bytes(herd_ctx *cx, const char *path, size_t *size);

#endif
