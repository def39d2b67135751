/* Telling whether files have changed since an earlier look at them. */
#ifndef HERD_IO_FINGERPRINT_H
#define HERD_IO_FINGERPRINT_H

#include "base/ctx.h"

/* Of a list of files, in order. Their names are no part of it. */
typedef struct {
    int64_t size;     /* Their sum, or -1 if none of them exists. */
    uint64_t times;   /* A hash of each one's size and time of modification. */
    uint64_t content; /* A hash of all their bytes, or 0 if they were not read. */
} herd_fingerprint;

#define HERD_NO_FILES ((herd_fingerprint){.size = -1})

/* Reads the files only if they have at most `read_limit` bytes in all. */
herd_fingerprint herd_fingerprint_files(herd_ctx *parent, herd_strings paths, int64_t read_limit);
/* The most bytes of archives that are worth reading for a fingerprint, given where they are. */
int64_t herd_fingerprint_read_limit(herd_strings paths);
/* Compares the bytes if both were read, and otherwise the sizes and times. */
bool herd_same_fingerprint(herd_fingerprint a, herd_fingerprint b);

/* Adds some bytes to a hash, which may start as 0. It guards against accidents, not attacks. */
uint64_t herd_hash_bytes(uint64_t hash, const void *bytes, size_t size);

/* The file of an rxfilename, without offset or range; for a command, those of its words that name
 * files, and the files of any scp among them. */
herd_strings herd_files_of_rxfilename(herd_ctx *cx, const char *rxfilename);
/* The same for all lines of some scp files, sorted and without repeats. A missing scp names none.
 */
herd_strings herd_files_of_scps(herd_ctx *cx, herd_strings scps);
/* The full names in a folder that match a shell pattern, sorted. */
herd_strings herd_files_matching(herd_ctx *cx, const char *folder, const char *pattern);

#endif
