/* Copies, on a local disk, of archives that live on a network file system.
 *
 * Whoever needs the next piece of a copy fetches it, so readers and fetchers in any number of
 * processes share one transfer, and one that dies leaves the rest to the others. Nothing here can
 * fail: without a usable copy the original is read. docs/egs.md has the settings. */
#ifndef HERD_IO_CACHE_H
#define HERD_IO_CACHE_H

#include <stdatomic.h>
#include <sys/types.h>

#include "base/ctx.h"

/* Whether all of the file, as it is now, is in this PC's cache. */
bool herd_cache_holds(const char *path);
/* Copies the file into the cache, and says whether all of it is there. False at once if it is local
 * or there is no room. It gives up when *stop is set; `stop` may be NULL. Safe on any thread. */
bool herd_cache_fetch(const char *path, const atomic_bool *stop);

typedef struct herd_cached herd_cached;

/* Starts reading through the cache the regular file that fd has open; NULL if it is not to be
 * cached. Belongs to cx, and borrows fd. */
herd_cached *herd_cache_open(herd_ctx *cx, const char *path, int fd);
/* Reads as pread(2) does. Bytes from the copy are checked against their checksums, and come from
 * the original if they do not match. Several threads may call it once the copy is whole. */
ssize_t herd_cache_read(herd_cached *cached, void *bytes, size_t size, off_t position);
bool herd_cache_is_whole(const herd_cached *cached);

#endif
