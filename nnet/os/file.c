#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"
#include "base/random.h"

enum { MAX_LINKS = 40, OPEN_FOLDERS = 16 };

bool herd_exists(const char *path) {
    if (access(path, F_OK) == 0)
        return true;
    if (herd_on_network(path))
        herd_refresh_path(path);
    return access(path, F_OK) == 0;
}

void herd_make_folder(herd_ctx *cx, const char *path) {
    for (const char *slash = path; slash && *slash && !herd_error(cx);) {
        slash = strchr(slash + 1, '/');
        const char *folder = slash ? herd_strndup(cx, path, slash - path) : path;
        int error = mkdir(folder, 0777) == 0 ? 0 : errno;
        if (error && !herd_exists(folder))
            herd_fail(cx, "cannot make the folder %s: %s", folder, strerror(error));
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status;
    (void)type;
    (void)place;
    (void)remove(path);
    return 0;
}

void herd_remove_folder(const char *path) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static void remove_deferred(void *path) {
    herd_remove_folder(path);
}

const char *herd_temporary_folder(herd_ctx *cx) {
    const char *top = getenv("TMPDIR");
    char *path = herd_format(cx, "%s/herd-XXXXXX", top && *top ? top : "/tmp");
    if (mkdtemp(path))
        herd_defer(cx, remove_deferred, path);
    else
        herd_fail(cx, "cannot make the folder %s: %m", path);
    return path;
}

bool herd_same_version(const struct stat *a, const struct stat *b) {
    return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* The temporary names, in a list that only grows so that a signal handler can walk it. */
typedef struct herd_temporary {
    struct herd_temporary *next;
    atomic_bool taken;
    _Atomic pid_t owner; /* 0 while there is no file. A forked child must not remove it. */
    char path[PATH_MAX + 32];
} temporary;

static _Atomic(temporary *) temporaries;

void herd_remove_temporary_files(void) {
    for (temporary *t = temporaries; t; t = t->next)
        if (t->owner == getpid())
            unlink(t->path);
}

/* NOLINTBEGIN(bugprone-signal-handler): getpid and unlink are safe in a handler. */
static void exit_by_signal(int number) {
    herd_remove_temporary_files();
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}
/* NOLINTEND(bugprone-signal-handler) */

static void replace_default_signal_action(int number, void (*handler)(int)) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL);
}

void herd_handle_fatal_signals(void) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGPIPE, SIGTERM, SIGXCPU};
    for (int i = 0; i < HERD_LEN(fatal); i++)
        replace_default_signal_action(fatal[i], exit_by_signal);
    replace_default_signal_action(SIGXFSZ, SIG_IGN);
}

static temporary *take_temporary(void) {
    for (temporary *t = temporaries; t; t = t->next)
        if (!atomic_exchange(&t->taken, true))
            return t;
    temporary *t = calloc(1, sizeof *t);
    if (!t)
        return NULL;
    t->taken = true;
    t->next = temporaries;
    while (!atomic_compare_exchange_weak(&temporaries, &t->next, t)) {
    }
    return t;
}

static void release_temporary(herd_atomic_file *file) {
    file->temporary->owner = 0;
    file->temporary->taken = false;
    file->temporary = NULL;
}

/* Unlike realpath, this follows a link that dangles. NULL for a link in /proc, such as the one
 * behind /dev/stdout, which stands for an open file and not for a name. */
static const char *follow_links(herd_ctx *cx, const char *path) {
    enum { PROC_MAGIC = 0x9fa0 };
    char link[PATH_MAX], folder[PATH_MAX];
    for (int i = 0; i < MAX_LINKS; i++) {
        int length = (int)readlink(path, link, sizeof link);
        if (length <= 0)
            return path;
        struct statfs system;
        herd_folder_of(path, folder);
        if (statfs(folder, &system) == 0 && system.f_type == PROC_MAGIC)
            break;
        path = *link == '/' ? herd_strndup(cx, link, length)
                            : herd_format(cx, "%s/%.*s", folder, length, link);
    }
    return NULL;
}

static bool open_temporary(herd_atomic_file *file) {
    temporary *t = file->temporary = take_temporary();
    if (!t)
        return false;
    char folder[PATH_MAX];
    herd_folder_of(file->target, folder);
    herd_rng rng = herd_rng_new((int64_t)(herd_now() * 1e9) ^ (int64_t)getpid() << 40);
    (void)snprintf(t->path, sizeof t->path, "%s/.herd-%016llx.tmp", folder,
                   (unsigned long long)herd_random(&rng));
    t->owner = getpid();
    file->fd = open(t->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->fd < 0)
        release_temporary(file);
    return file->fd >= 0;
}

bool herd_atomic_file_open(herd_ctx *cx, herd_atomic_file *file, const char *path) {
    *file = (herd_atomic_file){.fd = -1, .target = follow_links(cx, path)};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!file->target || (exists && !S_ISREG(old.st_mode))) {
        file->fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
        return file->fd >= 0;
    }
    if ((exists && access(path, W_OK) != 0) || !open_temporary(file))
        return false;
    if (exists)
        (void)fchmod(file->fd, old.st_mode & 0777);
    return true;
}

bool herd_atomic_file_finish(herd_atomic_file *file) {
    if (file->temporary && fsync(file->fd) != 0 && errno != EINVAL)
        return false;
    int fd = file->fd;
    file->fd = -1;
    return close(fd) == 0;
}

bool herd_atomic_file_publish(herd_atomic_file *file) {
    if (!file->temporary)
        return true;
    if (rename(file->temporary->path, file->target) != 0)
        return false;
    release_temporary(file);
    return true;
}

void herd_atomic_file_drop(herd_atomic_file *file) {
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
    if (file->temporary) {
        unlink(file->temporary->path);
        release_temporary(file);
    }
}
