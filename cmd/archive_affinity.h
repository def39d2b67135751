/* Which archive of examples a command reads, so that it can go where that archive is cached. */
#ifndef HERD_CMD_ARCHIVE_AFFINITY_H
#define HERD_CMD_ARCHIVE_AFFINITY_H

#include <stdint.h>

/* A hash of the first path in `command` that ends like egs.7.ark or cegs.7.scp, taken from `dir` if
 * it is relative. 0 if there is none. */
uint64_t herd_archive_key(const char *dir, const char *command);

#endif
