#include "cmd/fence.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "os/channel.h"
#include "os/file.h"

#define HIDDEN_MARK ".rerun-"

typedef struct {
    const char *path;
    bool existed, renewed; /* Before the job ran. */
    bool watched;          /* Its folder existed then, and is watched. */
} own_file;

typedef struct {
    int descriptor;
    const char *folder;
} watch;

struct herd_fence {
    herd_ctx *cx;
    bool repeat;
    HERD_LIST(own_file) files;
    int events; /* On a network file system inotify reports only what this PC does. */
    HERD_LIST(watch) watches;
    herd_strings written; /* Full names. */
};

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static const char *hidden_name(herd_ctx *cx, const char *path) {
    unsigned random = 0;
    (void)!getrandom(&random, sizeof random, 0);
    const char *name = base_name(path);
    return herd_format(cx, "%.*s.%.200s" HIDDEN_MARK "%08x", (int)(name - path), path, name,
                       random);
}

/* The copy keeps the mode and the times. */
static bool copy_file(const char *from, const char *to) {
    struct stat old;
    int in = open(from, O_RDONLY | O_CLOEXEC);
    int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool done = in >= 0 && out >= 0 && fstat(in, &old) == 0 && herd_copy_contents(in, out) &&
                fchmod(out, old.st_mode & 0777) == 0 && fsync(out) == 0 &&
                futimens(out, (struct timespec[]){old.st_atim, old.st_mtim}) == 0;
    close(in);
    done &= close(out) == 0;
    if (!done)
        unlink(to);
    return done;
}

static bool renew_inode(herd_ctx *cx, const char *path) {
    const char *copy = hidden_name(cx, path);
    bool done = copy_file(path, copy) && rename(copy, path) == 0;
    unlink(copy);
    return done;
}

bool herd_replace_by_link(herd_ctx *cx, const char *path, bool copy) {
    const char *hidden = hidden_name(cx, path), *draft = hidden_name(cx, path);
    bool done = symlink(base_name(hidden), draft) == 0 &&
                ((!copy && link(path, hidden) == 0) || copy_file(path, hidden)) &&
                rename(draft, path) == 0;
    if (!done) {
        unlink(draft);
        unlink(hidden);
    }
    return done;
}

static bool add_watch(herd_fence *f, const char *folder) {
    char full[PATH_MAX];
    int descriptor = realpath(folder, full)
                         ? inotify_add_watch(f->events, full, IN_CLOSE_WRITE | IN_MOVE | IN_ONLYDIR)
                         : -1;
    if (descriptor >= 0)
        *HERD_PUSH(f->cx, f->watches) = (watch){descriptor, herd_strdup(f->cx, full)};
    return descriptor >= 0;
}

herd_fence *herd_fence_begin(herd_ctx *cx, const herd_fence_options *options) {
    herd_fence *f = HERD_NEW(cx, herd_fence, 1);
    *f = (herd_fence){
        .cx = cx, .repeat = options->repeat, .events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    herd_close_with(cx, f->events);
    HERD_EACH (path, options->own) {
        const char *target = herd_follow_links(cx, *path);
        struct stat old;
        own_file file = {.path = *path, .existed = target && stat(target, &old) == 0};
        if (!target || (file.existed && !S_ISREG(old.st_mode)))
            continue;
        file.renewed = file.existed && !f->repeat &&
                       herd_seconds(old.st_mtim) >= options->lost_start && renew_inode(cx, target);
        *HERD_PUSH(cx, f->files) = file;
    }
    HERD_EACH (file, f->files) {
        char folder[PATH_MAX];
        const char *target = herd_follow_links(cx, file->path);
        herd_folder_of(target ? target : file->path, folder);
        file->watched = add_watch(f, folder);
    }
    HERD_EACH (folder, options->folders)
        add_watch(f, *folder);
    return f;
}

/* Removes the name from the list, and returns whether it was there. */
static bool take_out(herd_strings *list, const char *name) {
    HERD_EACH (each, *list)
        if (!strcmp(*each, name)) {
            *each = list->v[--list->n];
            return true;
        }
    return false;
}

/* Herd's programs write under a random name and then rename, so their files need no protection:
 * the lost attempt can at worst put a whole result in the place of another. */
static void take_event(herd_fence *f, const struct inotify_event *event, uint32_t *herd_rename) {
    if (!event->len || (event->mask & IN_ISDIR))
        return;
    if (!strncmp(event->name, HERD_TEMPORARY_PREFIX, strlen(HERD_TEMPORARY_PREFIX))) {
        if (event->mask & IN_MOVED_FROM)
            *herd_rename = event->cookie;
        return;
    }
    HERD_EACH (each, f->watches)
        if (each->descriptor == event->wd) {
            const char *path = herd_format(f->cx, "%s/%s", each->folder, event->name);
            take_out(&f->written, path);
            if ((event->mask & IN_CLOSE_WRITE) ||
                ((event->mask & IN_MOVED_TO) && event->cookie != *herd_rename))
                *HERD_PUSH(f->cx, f->written) = path;
            return;
        }
}

static void read_events(herd_fence *f) {
    _Alignas(struct inotify_event) char bytes[1 << 14];
    uint32_t herd_rename = 0;
    for (ssize_t size; (size = read(f->events, bytes, sizeof bytes)) > 0;)
        for (const char *at = bytes; at < bytes + size;) {
            const struct inotify_event *event = (const void *)at;
            take_event(f, event, &herd_rename);
            at += sizeof *event + event->len;
        }
}

/* Logs are left out, and so are the outputs that another job's rerun has protected. */
static bool is_at_risk(const char *path) {
    const char *dot = strrchr(path, '.');
    struct stat status;
    return !(dot && !strcmp(dot, ".log")) && !strstr(base_name(path), HIDDEN_MARK) &&
           lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

herd_fence_result herd_fence_end(herd_fence *f) {
    herd_fence_result result = {0};
    read_events(f);
    HERD_EACH (file, f->files) {
        char full[PATH_MAX];
        struct stat now;
        if (!realpath(file->path, full) || stat(full, &now) != 0 || !S_ISREG(now.st_mode))
            continue;
        bool hidden = strstr(base_name(full), HIDDEN_MARK);
        bool written = take_out(&f->written, full) || (!file->watched && !file->existed && !hidden);
        if (!written || (f->repeat && hidden))
            continue;
        bool linked = herd_replace_by_link(f->cx, full, file->existed && !file->renewed);
        /* A repeat that has replaced its link was as open to the lost PC as the first rerun. */
        herd_strings *list = linked && !f->repeat ? &result.linked : &result.at_risk;
        *HERD_PUSH(f->cx, *list) = file->path;
        result.exposed |= linked && !file->renewed;
    }
    HERD_EACH (path, f->written)
        if (is_at_risk(*path))
            *HERD_PUSH(f->cx, result.at_risk) = *path;
    return result;
}
