/* Folders, and files that appear whole or not at all.
 *
 * The functions that write and remove fail with ESTALE in a folder that this process's run has lost
 * (os/owned_folder.h). */
#ifndef HERD_OS_FILE_H
#define HERD_OS_FILE_H

#include <sys/stat.h>

#include "base/ctx.h"
#include "os/netfs.h"

/* Whether the file exists. A network file system's server is asked before the answer is no. */
bool herd_exists(const char *path);
/* Makes the folder and those above it, as `mkdir -p` does. A failure also sets errno. */
void herd_make_folder(herd_ctx *cx, const char *path);
/* As unlink(2), but true on success. */
bool herd_remove_file(const char *path);
/* Removes the folder and all that is in it, without following links. A failure is ignored, so this
 * suits clean-ups. */
void herd_remove_folder(const char *path);
/* Makes a private folder under $TMPDIR, which is removed when cx is freed. */
const char *herd_temporary_folder(herd_ctx *cx);

/* Whether two results of stat have the same size and modification time. */
bool herd_same_version(const struct stat *a, const struct stat *b);

double herd_seconds(struct timespec time);
/* Unlike realpath, this follows a link that dangles. It gives NULL for a link in /proc, such as the
 * one behind /dev/stdout, which stands for an open file and not for a name. */
const char *herd_follow_links(herd_ctx *cx, const char *path);
/* Makes the newly opened file `to` hold what `from` does. */
bool herd_copy_contents(int from, int to);

/* The temporary names of atomic files start with this. */
#define HERD_TEMPORARY_PREFIX ".herd-"

/* A file that is written under a temporary name and then renamed. Call open, write to `fd`, call
 * finish and publish, and always end with drop. */
typedef struct {
    int fd;
    const char *target;               /* The path with its symbolic links followed. */
    struct herd_temporary *temporary; /* NULL if it is written in place. */
    bool replaces_on_nfs;
} herd_atomic_file;

/* These are false, with errno set, on failure. The atomic file must then still be dropped. */
bool herd_atomic_file_open(herd_ctx *cx, herd_atomic_file *file, const char *path);
/* Gets the data to the disk and closes the file. */
bool herd_atomic_file_finish(herd_atomic_file *file);
bool herd_atomic_file_publish(herd_atomic_file *file);
/* Closes it and removes what is not published. */
void herd_atomic_file_drop(herd_atomic_file *file);

/* Removes all of this process's unpublished atomic files. It is safe in a signal handler. */
void herd_remove_temporary_files(void);
/* For a program's main. Each fatal signal that still has its default action will first remove the
 * unpublished files, and a write past `ulimit -f` will fail instead of killing the process. */
void herd_handle_fatal_signals(void);

#endif
