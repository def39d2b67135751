#include "steps/train/owner.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "os/channel.h"
#include "os/file.h"
#include "os/owned_folder.h"

enum {
    LOCK_TRIES = 30, /* A tenth of a second apart. */
    CLAIM_TRIES = 5,
    /* Seconds without a touch after which an owner counts as dead. Some FUSE file systems keep
     * times for 20 s, and cannot be made to ask. */
    SILENCE = 10,
    SILENCE_ON_FUSE = 25,
};

typedef enum { LOCKED, BUSY, NO_LOCKS } lock_result;

typedef struct {
    herd_ctx *cx;
    const char *dir;
    const char *owners;  /* DIR/herd.owner, by its full name. */
    const char *machine; /* BOOT_ID.HOST */
    const char *name;    /* RANDOM.PID.BOOT_ID.HOST */
    const char *staging;
    lock_result lock;
    int stop; /* Becomes readable when the heartbeat is to end. */
    pthread_t heartbeat;
} ownership;

/* What follows the first `count` dots of an owner's name. */
static const char *after_dots(const char *name, int count) {
    for (const char *dot; count-- && (dot = strchr(name, '.'));)
        name = dot + 1;
    return name;
}

static const char *describe(herd_ctx *cx, const char *name) {
    return herd_format(cx, "process %ld on %s", strtol(after_dots(name, 1), NULL, 10),
                       after_dots(name, 3));
}

/* The name of the present owner, or NULL. */
static const char *present_owner(herd_ctx *cx, const char *owners) {
    herd_refresh_path(owners);
    DIR *folder = opendir(owners);
    const char *name = NULL;
    for (struct dirent *entry; folder && !name && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            name = herd_strdup(cx, entry->d_name);
    if (folder)
        closedir(folder);
    return name;
}

/* Commands and workers inherit the lock, so it waits a little for those of a run that was just
 * killed. */
static lock_result take_lock(herd_ctx *cx, const char *path) {
    int fd = open(path, O_RDWR | O_CREAT, 0666);
    if (fd < 0) {
        herd_fail(cx, "cannot write %s: %m", path);
        return NO_LOCKS;
    }
    herd_close_with(cx, fd);
    for (int tries = 1; flock(fd, LOCK_EX | LOCK_NB) != 0; tries++) {
        if (errno != EWOULDBLOCK || tries == LOCK_TRIES)
            return errno == EWOULDBLOCK ? BUSY : NO_LOCKS;
        usleep(100000);
    }
    return LOCKED;
}

static int silence_for(const char *dir) {
    int fd = open(dir, O_RDONLY | O_CLOEXEC);
    bool slow = herd_fd_on_network(fd) && !herd_fd_on_nfs(fd);
    close(fd);
    return slow ? SILENCE_ON_FUSE : SILENCE;
}

/* It compares the server's times with each other, so the PCs' clocks need not agree. It counts
 * looks and not seconds, so that a stall of the server does not pass for silence. */
static bool is_touched(const ownership *o, const char *other, const char *staging) {
    int seconds = silence_for(o->dir);
    struct statx first, now;
    if (!herd_refresh_name(AT_FDCWD, staging, &first))
        return false;
    for (int look = 1; look <= 2 * seconds; look++) {
        usleep(500000);
        if (!herd_refresh_name(AT_FDCWD, staging, &now))
            return false;
        if (now.stx_mtime.tv_sec != first.stx_mtime.tv_sec)
            return true;
        if (look == 4)
            printf("%s belongs to %s; waiting up to %d s for a sign that it is alive\n", o->dir,
                   describe(o->cx, other), seconds);
    }
    return false;
}

/* Removes a dead owner's staging folder, or fails if the owner is alive. */
static void evict(ownership *o, const char *other, const char *lock_path) {
    const char *staging = herd_format(o->cx, "%s/%s", o->owners, other);
    bool by_lock = o->lock != NO_LOCKS && !strcmp(after_dots(other, 2), o->machine);
    if (by_lock ? o->lock == BUSY : is_touched(o, other, staging)) {
        herd_fail(o->cx, "another run, or a command that it started, is at work in %s: %s", o->dir,
                  describe(o->cx, other));
        return;
    }
    if (!by_lock && herd_exists(staging))
        printf("Taking %s over from %s, which has fallen silent\n", o->dir, describe(o->cx, other));
    herd_remove_folder(staging);
    if (o->lock == BUSY && unlink(lock_path) == 0)
        o->lock = take_lock(o->cx, lock_path);
}

/* A rename onto a folder works only if that is empty, so one of several claims wins. */
static bool claim(const ownership *o) {
    const char *draft = herd_format(o->cx, "%s.%.16s", o->owners, o->name);
    herd_make_folder(o->cx, herd_format(o->cx, "%s/%s", draft, o->name));
    int error = herd_error(o->cx) || rename(draft, o->owners) == 0 ? 0 : errno;
    herd_remove_folder(draft);
    if (herd_exists(o->staging))
        return true;
    if (error && error != ENOTEMPTY && error != EEXIST)
        herd_fail(o->cx, "cannot make %s: %s", o->owners, strerror(error));
    return false;
}

/* It runs no clean-ups, because what they would remove is now the other run's. */
static void exit_if_lost(const ownership *o) {
    if (!herd_staging_is_gone(o->staging))
        return;
    herd_ctx *cx = herd_ctx_new(NULL);
    const char *other = present_owner(cx, o->owners);
    HERD_VLOG(HERD_LEVEL_ERROR, "this run no longer owns %s, and has stopped: %s", o->dir,
              other ? herd_format(cx, "another run (%s) took it over while this one was silent",
                                  describe(cx, other))
                    : "its herd.owner was removed, by another run or by hand");
    _exit(255);
}

static void *touch_staging(void *arg) {
    const ownership *o = arg;
    while (poll(&(struct pollfd){.fd = o->stop, .events = POLLIN}, 1, 1000) <= 0)
        if (utimensat(AT_FDCWD, o->staging, NULL, 0) != 0)
            exit_if_lost(o);
    return NULL;
}

static void give_up_folder(void *arg) {
    const ownership *o = arg;
    eventfd_write(o->stop, 1);
    pthread_join(o->heartbeat, NULL);
    exit_if_lost(o);
    unsetenv(HERD_STAGING_FOLDER);
    herd_remove_folder(o->staging);
    rmdir(o->owners);
}

/* The thread takes no signals, so they still interrupt the main thread's waits. */
static void start_heartbeat(ownership *o) {
    o->stop = eventfd(0, EFD_CLOEXEC);
    herd_close_with(o->cx, o->stop);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = o->stop < 0 ? errno : pthread_create(&o->heartbeat, NULL, touch_staging, o);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        herd_fail(o->cx, "cannot start a thread: %s", strerror(error));
    else
        herd_defer(o->cx, give_up_folder, o);
}

static ownership *new_ownership(herd_ctx *cx, const char *dir) {
    char host[HOST_NAME_MAX + 1] = "", full[PATH_MAX] = "";
    gethostname(host, HOST_NAME_MAX);
    unsigned long long random = 0;
    if (!realpath(dir, full) || getrandom(&random, sizeof random, 0) < 0)
        herd_fail(cx, "%s: %m", dir);
    char *boot = herd_trim(herd_read_text_file(cx, "/proc/sys/kernel/random/boot_id"));
    ownership *o = HERD_NEW(cx, ownership, 1);
    *o = (ownership){.cx = cx,
                     .dir = herd_strdup(cx, dir),
                     .owners = herd_format(cx, "%s/herd.owner", full),
                     .machine = herd_format(cx, "%.8s.%s", boot, host)};
    o->name = herd_format(cx, "%016llx.%d.%s", random, getpid(), o->machine);
    o->staging = herd_format(cx, "%s/%s", o->owners, o->name);
    return o;
}

void herd_own_folder(herd_ctx *cx, const char *dir) {
    ownership *o = new_ownership(cx, dir);
    const char *lock_path = herd_format(cx, "%s/herd.lock", dir);
    if (herd_error(cx))
        return;
    unsetenv(HERD_STAGING_FOLDER);
    o->lock = take_lock(cx, lock_path);
    for (int tries = 0; !herd_error(cx); tries++) {
        const char *other = present_owner(cx, o->owners);
        if (tries == CLAIM_TRIES)
            herd_fail(cx, "cannot take %s over; remove it if no run is at work there", o->owners);
        else if (other)
            evict(o, other, lock_path);
        else if (o->lock == BUSY)
            herd_fail(cx,
                      "another run, or a command that it started, is at work in %s. If its PC has "
                      "died, remove %s",
                      dir, lock_path);
        else if (claim(o))
            break;
    }
    if (herd_error(cx))
        return;
    setenv(HERD_STAGING_FOLDER, o->staging, 1);
    start_heartbeat(o);
}
