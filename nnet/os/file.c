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
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"
#include "base/random.h"
#include "os/owned_folder.h"

enum { MAX_LINKS = 40, OPEN_FOLDERS = 16, TEMPORARY_NAME_SIZE = PATH_MAX + 32 };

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
        if (error && !herd_exists(folder)) {
            herd_fail(cx, "cannot make the folder %s: %s", folder, strerror(error));
            errno = error;
        }
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status;
    (void)type;
    (void)place;
    (void)remove(path);
    return 0;
}

static void temporary_name(const char *folder, char name[TEMPORARY_NAME_SIZE]) {
    herd_rng rng = herd_rng_new((int64_t)(herd_now() * 1e9) ^ (int64_t)getpid() << 40);
    (void)snprintf(name, TEMPORARY_NAME_SIZE, "%s/" HERD_TEMPORARY_PREFIX "%016llx.tmp", folder,
                   (unsigned long long)herd_random(&rng));
}

/* Returns the name under which to remove the path, or NULL with errno set. */
static const char *prepare_removal(const char *path, char moved[TEMPORARY_NAME_SIZE]) {
    herd_ownership ownership = herd_ownership_of(path);
    if (ownership.lost) {
        errno = ESTALE;
        return NULL;
    }
    if (!ownership.staging)
        return path;
    temporary_name(ownership.staging, moved);
    if (rename(path, moved) == 0)
        return moved;
    return errno == ENOENT || errno == ESTALE ? NULL : path; /* A full disk may refuse a rename. */
}

bool herd_remove_file(const char *path) {
    char moved[TEMPORARY_NAME_SIZE];
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        errno = EISDIR;
        return false;
    }
    return (path = prepare_removal(path, moved)) && unlink(path) == 0;
}

void herd_remove_folder(const char *path) {
    char moved[TEMPORARY_NAME_SIZE];
    if ((path = prepare_removal(path, moved)))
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

double herd_seconds(struct timespec time) {
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

bool herd_copy_contents(int from, int to) {
    off_t size = 0;
    ssize_t count;
    while ((count = sendfile(to, from, &size, 1 << 30)) > 0) {
    }
    return count == 0 && ftruncate(to, size) == 0;
}

/* The temporary names, in a list that only grows so that a signal handler can walk it. */
typedef struct herd_temporary {
    struct herd_temporary *next;
    atomic_bool taken;
    _Atomic pid_t owner; /* 0 while there is no file. A forked child must not remove it. */
    char path[TEMPORARY_NAME_SIZE];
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

const char *herd_follow_links(herd_ctx *cx, const char *path) {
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

/* Reserves a name beside the target, or in the staging folder of the run that owns its folder. */
static temporary *new_temporary(const char *target) {
    herd_ownership ownership = herd_ownership_of(target);
    temporary *t = ownership.lost ? NULL : take_temporary();
    if (!t) {
        errno = ownership.lost ? ESTALE : ENOMEM;
        return NULL;
    }
    char folder[PATH_MAX];
    herd_folder_of(target, folder);
    temporary_name(ownership.staging ? ownership.staging : folder, t->path);
    t->owner = getpid();
    return t;
}

static bool open_temporary(herd_atomic_file *file) {
    temporary *t = file->temporary = new_temporary(file->target);
    if (!t)
        return false;
    file->fd = open(t->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->fd < 0)
        release_temporary(file);
    return file->fd >= 0;
}

bool herd_atomic_file_open(herd_ctx *cx, herd_atomic_file *file, const char *path) {
    *file = (herd_atomic_file){.fd = -1, .target = herd_follow_links(cx, path)};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!file->target || (exists && !S_ISREG(old.st_mode))) {
        file->fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
        return file->fd >= 0;
    }
    if ((exists && access(path, W_OK) != 0) || !open_temporary(file))
        return false;
    if (exists) {
        (void)fchmod(file->fd, old.st_mode & 0777);
        file->replaces_on_nfs = herd_fd_on_nfs(file->fd);
    }
    return true;
}

bool herd_atomic_file_finish(herd_atomic_file *file) {
    if (file->temporary && fsync(file->fd) != 0 && errno != EINVAL)
        return false;
    int fd = file->fd;
    file->fd = -1;
    return close(fd) == 0;
}

/* Another PC goes on opening a replaced file by its cached NFS handle, for up to a minute, if
 * anyone still has that file open. So the old file is kept under a second name, and given the new
 * content. A file with other hard links is someone's backup, and a run's files are read only
 * through Herd. */
static temporary *keep_replaced_file(const herd_atomic_file *file) {
    struct stat old;
    if (!file->replaces_on_nfs || stat(file->target, &old) != 0 || old.st_nlink != 1 ||
        herd_ownership_of(file->target).inside)
        return NULL;
    temporary *kept = new_temporary(file->target);
    if (kept)
        (void)!link(file->target, kept->path);
    return kept;
}

static void update_replaced_file(const char *target, const char *kept) {
    int from = open(target, O_RDONLY | O_CLOEXEC), to = open(kept, O_WRONLY | O_CLOEXEC);
    if (from >= 0 && to >= 0 && !herd_copy_contents(from, to))
        (void)!ftruncate(to, 0);
    close(from);
    close(to);
}

bool herd_atomic_file_publish(herd_atomic_file *file) {
    if (!file->temporary)
        return true;
    herd_atomic_file replaced = {.fd = -1, .temporary = keep_replaced_file(file)};
    int error = rename(file->temporary->path, file->target) == 0 ? 0 : errno;
    if (!error) {
        release_temporary(file);
        if (replaced.temporary)
            update_replaced_file(file->target, replaced.temporary->path);
    }
    herd_atomic_file_drop(&replaced);
    errno = error;
    return !error;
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
