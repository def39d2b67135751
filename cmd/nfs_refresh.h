/* Making a job, and the script that called it, see what other PCs have written.
 *
 * Only root can drop a network file system's caches whole, so the runner refreshes the paths that a
 * command names and the folders around them. */
#ifndef HERD_CMD_NFS_REFRESH_H
#define HERD_CMD_NFS_REFRESH_H

#include "base/ctx.h"

/* What may be a file's name in a job: its log, the folder above the log's, and the pieces of its
 * command. It does not look at the disk. */
herd_strings herd_paths_named(herd_ctx *cx, const char *log, const char *command);

/* The full names of the paths that are folders and of the folders that hold the others. */
herd_strings herd_folders_of(herd_ctx *cx, herd_strings paths);

/* Refreshes the paths, the files that scp files among them name, their folders, and the folders
 * below those that have changed recently. */
void herd_refresh(herd_strings paths);

#endif
