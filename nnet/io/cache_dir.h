/* The cache's folder: its settings, the names of its copies and the room that they take. */
#ifndef HERD_IO_CACHE_DIR_H
#define HERD_IO_CACHE_DIR_H

#include <sys/stat.h>

#include "base/ctx.h"

/* A file that holds the first bytes of an archive, or all of them. */
typedef struct {
    int fd; /* -1 if there is none. */
    const char *path;
} herd_cache_file;

/* Opens the copy of this version of the archive. If there is none, and `admit`, it makes an empty
 * one when the archive is to be cached and has room. The caller closes it. */
herd_cache_file herd_cache_dir_find(herd_ctx *cx, const char *archive, const struct stat *version,
                                    bool admit);

/* A shard holds a part of a corpus, and is known by a version and a number. Opening gives -1 if
 * there is none and none can be made; the caller closes it. A shard must be grown before it is
 * written, which is false if the cache has no room. */
int herd_cache_dir_open_shard(uint64_t version, int number, bool create);
bool herd_cache_dir_grow_shard(int fd, int64_t size);
void herd_cache_dir_remove_shard(uint64_t version, int number);

/* Whether HERD_CACHE asks for a copy of something, given whether `auto` would. */
bool herd_cache_is_wanted(bool by_default);
/* HERD_CACHE_GB, in bytes. */
double herd_cache_size_limit(void);

/* The name of the file that holds a copy's checksums. */
const char *herd_cache_sums_name(herd_ctx *cx, const char *copy);

/* Returns the path of the cache's folder, which may not exist yet. */
const char *herd_cache_dir_path(herd_ctx *cx);

/* How long to wait for another process's lock. */
enum { HERD_CACHE_LOCK_TIMEOUT_MS = 5000 };

#endif
