/* Making this PC see what other PCs have written to a shared folder.
 *
 * An NFS or FUSE client remembers a file's size, and that a name does not exist, for up to a
 * minute. Only root can drop those caches whole, so the runner renews what a command names and the
 * folders around it. */
#ifndef HERD_OS_NETFS_H
#define HERD_OS_NETFS_H

#include "base/ctx.h"

/* What may be a file's name in a job: its log, the folder above the log's, and the pieces of its
 * command. A pure function. */
herd_strings herd_paths_named(herd_ctx *cx, const char *log, const char *command);

/* The full names of the paths that are folders and of the folders that hold the others. */
herd_strings herd_folders_of(herd_ctx *cx, herd_strings paths);

/* Renews one path, from its first component on. It changes nothing on the disk. */
void herd_refresh_path(const char *path);
/* Renews the paths, their folders, and the folders below those that have changed lately. */
void herd_refresh(herd_strings paths);

/* Whether the open file is on NFS, SMB or FUSE. */
bool herd_is_on_server(int fd);

#endif
