/* Network file systems: recognising them, and seeing what other PCs have written to them.
 *
 * An NFS or FUSE client remembers a file's size, and that a name does not exist, for up to a
 * minute. To refresh a name is to make the client ask the server again. Nothing here changes what
 * is on the disk. */
#ifndef HERD_OS_NETFS_H
#define HERD_OS_NETFS_H

#include <limits.h>
#include <sys/stat.h>

#include "base/ctx.h"

/* Whether the path, or the nearest existing folder above it, is on NFS, SMB, FUSE or the like. */
bool herd_on_network(const char *path);
bool herd_fd_on_network(int fd);
bool herd_fd_on_nfs(int fd);

/* Refreshes one name in an open folder, and returns whether it exists. NFS also drops what it knew
 * of the entries of a folder that has changed. */
bool herd_refresh_name(int folder, const char *name, struct statx *status);
/* Refreshes each component of a path, and of what its links point at. */
void herd_refresh_path(const char *path);
/* The same, for a path whose first `done` characters have just been refreshed. */
void herd_refresh_path_after(const char *path, size_t done);

/* open(2) for reading, which also finds a file that another PC has only just written or replaced.
 */
int herd_open_to_read(const char *path);

/* Copies the part of the path before its last slash, or ".". `folder` may be `path` itself. */
void herd_folder_of(const char *path, char folder[PATH_MAX]);

#endif
