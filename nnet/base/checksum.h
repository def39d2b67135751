/* A checksum that is quick enough for all data that comes from the cache. */
#ifndef HERD_BASE_CHECKSUM_H
#define HERD_BASE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* It guards against accidents, not attacks. The index of a corpus stores it, so it must not change.
 */
uint64_t herd_checksum(uint64_t seed, const void *bytes, size_t size);

#endif
