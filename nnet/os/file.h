/* Opening and publishing files, with network file systems in mind. */
#ifndef HERD_OS_FILE_H
#define HERD_OS_FILE_H

#include <sys/stat.h>

#include "base/ctx.h"

/* Whether the path, or the nearest folder above it that exists, is on NFS, SMB, FUSE or the like.
 */
bool herd_on_network(const char *path);
/* Makes a network file system forget what it has cached about the names in the path's folder. */
void herd_refresh_folder_of(const char *path);
/* open(2) for reading. On a network file system a file that seems absent or stale is looked for
 * again for a few seconds, since another PC may have only just written it. */
int herd_open_to_read(const char *path);
/* Whether two looks at a file gave the same size and time of change. */
bool herd_same_version(const struct stat *a, const struct stat *b);

/* Makes a write past `ulimit -f` fail, where it would kill the process. */
void herd_survive_size_limit(void);

/* A file that is being written. */
typedef struct {
    int fd;
    const char *target;               /* The path with its symbolic links followed. */
    struct herd_temporary *temporary; /* NULL if it is written in place. */
} herd_atomic_file;

/* These are false, with errno set, on failure. The atomic file must then still be dropped. */
bool herd_atomic_file_open(herd_ctx *cx, herd_atomic_file *atomic_file, const char *path);
/* Gets the data to the disk and closes the file. */
bool herd_atomic_file_finish(herd_atomic_file *atomic_file);
bool herd_atomic_file_publish(herd_atomic_file *atomic_file);
/* Closes it and removes what is not published. */
void herd_atomic_file_drop(herd_atomic_file *atomic_file);

/* Removes all unpublished atomic files. This is done on fatal signals that have no other handler;
 * it is safe to call from one. */
void herd_remove_temporary_files(void);

#endif
