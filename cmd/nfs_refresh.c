#include "cmd/nfs_refresh.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "os/netfs.h"

enum {
    MAX_ENTRIES = 2000, /* Refreshed in one call beyond the named paths. Each is a round trip. */
    MAX_LISTED = 500,   /* Entries read from one folder. */
    MAX_SCP_BYTES = 64 << 20,
    RECENT = 120, /* Seconds: NFS's longest caching, and as much again for clocks' errors. */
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

static bool ends_with(const char *name, const char *end) {
    size_t length = strlen(name);
    return length >= strlen(end) && !strcmp(name + length - strlen(end), end);
}

/* Adds to `folders` those below `path` that have changed lately. */
static void refresh_entries(herd_ctx *cx, const char *path, herd_strings *folders, int *budget) {
    /* Logs are refreshed by name, and a long run has tens of thousands. */
    DIR *folder = ends_with(path, "/log") ? NULL : opendir(path);
    if (!folder)
        return;
    int fd = dirfd(folder);
    bool shared = herd_fd_on_network(fd);
    /* On NFS, opening the folder has dealt with its files. */
    bool files_too = shared && !herd_fd_on_nfs(fd);
    int listed = 0;
    for (struct dirent *entry;
         shared && *budget > 0 && listed++ < MAX_LISTED && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct statx status;
        if (!strcmp(name, ".") || !strcmp(name, "..") || ends_with(name, ".log") ||
            (!files_too && entry->d_type != DT_DIR))
            continue;
        --*budget;
        if (herd_refresh_name(fd, name, &status) && S_ISDIR(status.stx_mode) &&
            entry->d_type != DT_LNK && status.stx_mtime.tv_sec > time(NULL) - RECENT)
            *HERD_PUSH(cx, *folders) = herd_format(cx, "%s/%s", path, name);
    }
    closedir(folder);
}

static void refresh_paths(herd_strings paths) {
    const char *previous = "";
    HERD_EACH (path, paths) {
        size_t shared = 0;
        for (size_t i = 0; previous[i] && previous[i] == (*path)[i]; i++)
            if (previous[i] == '/')
                shared = i;
        herd_refresh_path_after(*path, shared);
        previous = *path;
    }
}

/* Adds the files that an scp names: the words with a slash in them, without offsets and ranges. An
 * archive's many lines follow each other, and count once. */
static void add_files_of_scp(herd_ctx *cx, const char *scp, herd_strings *files, long *bytes_left) {
    struct stat status;
    FILE *file = stat(scp, &status) == 0 && S_ISREG(status.st_mode) ? fopen(scp, "re") : NULL;
    char line[2 * PATH_MAX], *rest;
    while (file && *bytes_left > 0 && fgets(line, sizeof line, file)) {
        *bytes_left -= (long)strlen(line);
        for (char *word, *at = line; (word = strtok_r(at, " \t\r\n\"'|:[", &rest)); at = NULL)
            if (strchr(word, '/') && (!files->n || strcmp(word, files->v[files->n - 1]) != 0))
                *HERD_PUSH(cx, *files) = herd_strdup(cx, word);
    }
    if (file)
        fclose(file);
}

/* Where there are too many files, as in a wav.scp, their folders stand for them. NFS needs no more.
 */
static void refresh_files_of_scps(herd_ctx *cx, herd_strings paths) {
    herd_strings files = {0};
    long bytes_left = MAX_SCP_BYTES;
    HERD_EACH (path, paths)
        if (ends_with(*path, ".scp"))
            add_files_of_scp(cx, *path, &files, &bytes_left);
    files = sorted_set(files);
    if (files.n > MAX_LISTED)
        HERD_EACH (file, files)
            *file = parent_of(cx, *file);
    files = sorted_set(files);
    files.n = HERD_MIN(files.n, MAX_ENTRIES);
    refresh_paths(files);
}

void herd_refresh(herd_strings paths) {
    herd_ctx *cx = herd_ctx_new(NULL);
    paths.v = herd_memdup(cx, paths.v, paths.n * sizeof *paths.v);
    paths = sorted_set(paths);
    refresh_paths(paths);
    refresh_files_of_scps(cx, paths);
    herd_strings folders = herd_folders_of(cx, paths);
    int named = folders.n, budget = MAX_ENTRIES;
    for (int i = 0; i < folders.n; i++)
        if (i < named || !bsearch(&folders.v[i], folders.v, named, sizeof *folders.v, compare))
            refresh_entries(cx, folders.v[i], &folders, &budget);
    herd_ctx_free(cx);
}
