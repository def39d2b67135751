#include "os/netfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

enum {
    MAX_ENTRIES = 2000, /* Renewed in one call beyond the named paths. Each is a round trip. */
    LATELY = 120,       /* Seconds: NFS's longest caching, and as much again for clocks' errors. */
};

static int compare(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static herd_strings sorted_set(herd_strings list) {
    if (!list.n)
        return list;
    qsort(list.v, list.n, sizeof *list.v, compare);
    int kept = 1;
    for (int i = 1; i < list.n; i++)
        if (strcmp(list.v[i], list.v[kept - 1]))
            list.v[kept++] = list.v[i];
    list.n = kept;
    return list;
}

static const char *parent_of(herd_ctx *cx, const char *path) {
    const char *slash = strrchr(path, '/');
    return !slash ? "." : slash == path ? "/" : herd_strndup(cx, path, slash - path);
}

herd_strings herd_paths_named(herd_ctx *cx, const char *log, const char *command) {
    /* The second way of cutting keeps a quoted name that has spaces in one piece. */
    static const char *const separators[] = {" \t\n\"'`|&;<>(){},:=", "\"'"};
    herd_strings paths = {0};
    *HERD_PUSH(cx, paths) = ".";
    *HERD_PUSH(cx, paths) = log;
    *HERD_PUSH(cx, paths) = parent_of(cx, parent_of(cx, log));
    for (int way = 0; way < HERD_LEN(separators); way++) {
        herd_strings pieces = herd_split(cx, command, separators[way]);
        for (int i = way; i < pieces.n; i += 1 + way)
            if (*pieces.v[i] && *pieces.v[i] != '-' && strlen(pieces.v[i]) < PATH_MAX)
                *HERD_PUSH(cx, paths) = pieces.v[i];
    }
    return sorted_set(paths);
}

herd_strings herd_folders_of(herd_ctx *cx, herd_strings paths) {
    herd_strings near = {0}, folders = {0};
    struct stat status;
    HERD_EACH (path, paths) {
        bool is_folder = stat(*path, &status) == 0 && S_ISDIR(status.st_mode);
        *HERD_PUSH(cx, near) = is_folder ? *path : parent_of(cx, *path);
    }
    near = sorted_set(near);
    char full[PATH_MAX];
    HERD_EACH (folder, near)
        if (realpath(*folder, full))
            *HERD_PUSH(cx, folders) = herd_strdup(cx, full);
    return sorted_set(folders);
}

static long file_system_of(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) == 0 ? (long)system.f_type : 0;
}

bool herd_is_on_server(int fd) {
    enum { FUSE = 0x65735546 };
    const long smb = 0xFF534D42, smb2 = 0xFE534D42, system = file_system_of(fd);
    return system == NFS_SUPER_MAGIC || system == FUSE || system == smb || system == smb2;
}

/* Asks the server about one name. NFS then drops what it knew of a changed folder's entries. */
static bool renew(int folder, const char *name, struct statx *status) {
    /* A folder cannot be linked, so this always fails; but first FUSE looks the name up anew. */
    if (linkat(AT_FDCWD, "/", folder, name, 0) == 0)
        abort();
    return statx(folder, name, AT_STATX_FORCE_SYNC | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, status) ==
           0;
}

/* Components that lie within the first `done` characters have been renewed already. */
static void renew_path(const char *path, size_t done) {
    char part[PATH_MAX];
    struct statx status;
    size_t length = strlen(path);
    if (length >= sizeof part || (!done && *path != '/' && !renew(AT_FDCWD, ".", &status)))
        return;
    for (size_t end = done + 1; end <= length; end++) {
        if (path[end] && path[end] != '/')
            continue;
        *(char *)mempcpy(part, path, end) = '\0';
        if (!renew(AT_FDCWD, part, &status))
            return;
    }
}

void herd_refresh_path(const char *path) {
    renew_path(path, 0);
}

static bool is_log(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && !strcmp(dot, ".log");
}

/* Adds to `folders` those below `path` that have changed lately. */
static void renew_entries(herd_ctx *cx, const char *path, herd_strings *folders, int *budget) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    int fd = dirfd(folder);
    bool shared = herd_is_on_server(fd);
    /* On NFS, opening the folder has dealt with its files. Logs are renewed by name. */
    bool files_too = shared && file_system_of(fd) != NFS_SUPER_MAGIC;
    for (struct dirent *entry; shared && *budget > 0 && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct statx status;
        if (!strcmp(name, ".") || !strcmp(name, "..") || is_log(name) ||
            (!files_too && entry->d_type != DT_DIR))
            continue;
        --*budget;
        if (renew(fd, name, &status) && S_ISDIR(status.stx_mode) && entry->d_type != DT_LNK &&
            status.stx_mtime.tv_sec > time(NULL) - LATELY)
            *HERD_PUSH(cx, *folders) = herd_format(cx, "%s/%s", path, name);
    }
    closedir(folder);
}

void herd_refresh(herd_strings paths) {
    herd_ctx *cx = herd_ctx_new(NULL);
    paths.v = herd_memdup(cx, paths.v, paths.n * sizeof *paths.v);
    paths = sorted_set(paths);
    const char *previous = "";
    HERD_EACH (path, paths) {
        size_t shared = 0;
        for (size_t i = 0; previous[i] && previous[i] == (*path)[i]; i++)
            if (previous[i] == '/')
                shared = i;
        renew_path(*path, shared);
        previous = *path;
    }
    herd_strings folders = herd_folders_of(cx, paths);
    int named = folders.n, budget = MAX_ENTRIES;
    for (int i = 0; i < folders.n; i++)
        if (i < named || !bsearch(&folders.v[i], folders.v, named, sizeof *folders.v, compare))
            renew_entries(cx, folders.v[i], &folders, &budget);
    herd_ctx_free(cx);
}
