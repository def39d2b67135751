#include "cmd/client.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "cmd/daemon.h"
#include "cmd/machines.h"
#include "cmd/protocol.h"

/* Each version has a broker of its own. The locks on the cards keep them apart. */
#define SOCKET_NAME "broker-" HERD_RUNNER_VERSION ".socket"
#define LOG_NAME "broker.log"
enum { MAX_TRIES = 5 };

herd_msg *herd_client_request(herd_ctx *cx, const char *type, const char *machines) {
    herd_msg *m = herd_msg_new(cx, type);
    char *self = herd_alloc(cx, PATH_MAX, 1);
    if (readlink("/proc/self/exe", self, PATH_MAX - 1) < 0)
        herd_fail(cx, "/proc/self/exe: %m");
    herd_msg_put(m, "machines", herd_machines_load(cx, machines));
    herd_msg_put(m, "herd", self);
    herd_msg_put_number(m, "uid", geteuid());
    herd_msg_put_number(m, "group", getpgrp());
    for (char **variable = environ; *variable; variable++)
        herd_msg_put(m, "env", *variable);
    return m;
}

/* Not $XDG_RUNTIME_DIR, which goes at logout, nor $TMPDIR, which differs between calls. */
static const char *folder_name(herd_ctx *cx) {
    const char *chosen = getenv("HERD_RUN_DIR");
    return chosen && *chosen ? chosen : herd_format(cx, "/tmp/herd-%u", geteuid());
}

static int open_folder(herd_ctx *cx, const char *path) {
    struct stat status;
    int fd = mkdir(path, 0700) == 0 || errno == EEXIST
                 ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                 : -1;
    if (fd < 0 || fstat(fd, &status) != 0)
        herd_fail(cx, "%s: %m; set HERD_RUN_DIR to a new folder on a local disk", path);
    else if (status.st_uid != geteuid() || (status.st_mode & 077))
        herd_fail(cx, "%s must be yours and closed to others (chmod 700), or set HERD_RUN_DIR",
                  path);
    return fd;
}

/* Going through the descriptor keeps the name short, and the folder the one that was checked. */
static int open_socket(int folder, bool listening) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, folder);
    const struct sockaddr *name = (struct sockaddr *)&address;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || (listening ? bind(fd, name, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0
                             : connect(fd, name, sizeof address) == 0))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

/* The broker keeps none of the caller's files open, or a `| tee` after the caller would hang. */
static void start_broker(herd_ctx *cx, int folder, int listener) {
    int log = openat(folder, LOG_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    const char *argv[] = {"herd", "serve", "broker", NULL};
    herd_spawn_options options = herd_server_options(argv, listener, log, log);
    options.detach = true;
    herd_spawn(cx, &options);
    if (log >= 0)
        close(log);
}

/* The socket listens before the folder is unlocked, so only one caller starts a broker. */
static int connect_or_start(herd_ctx *cx, int folder) {
    flock(folder, LOCK_EX);
    int fd = open_socket(folder, false);
    if (fd < 0 && (errno == ENOENT || errno == ECONNREFUSED)) {
        unlinkat(folder, SOCKET_NAME, 0);
        int listener = open_socket(folder, true);
        if (listener >= 0) {
            fd = open_socket(folder, false);
            start_broker(cx, folder, listener);
            close(listener);
        }
    }
    int cause = errno;
    flock(folder, LOCK_UN);
    errno = cause;
    return fd;
}

/* NULL if the broker went away first, as an idle one may at any moment. */
static herd_channel *submit(herd_ctx *cx, int fd, const herd_msg *request) {
    herd_channel *channel = herd_channel_new(cx, fd, fd);
    herd_channel_send(channel, request);
    while (!herd_channel_wait(cx, channel, 3600))
        if (channel->closed)
            return NULL;
    return channel;
}

herd_channel *herd_client_send(herd_ctx *cx, const herd_msg *request, bool start) {
    if (herd_error(cx))
        return NULL;
    const char *path = folder_name(cx);
    int folder = open_folder(cx, path);
    herd_channel *channel = NULL;
    for (int tries = 1; !channel && !herd_error(cx); tries++) {
        int fd = open_socket(folder, false);
        if (fd < 0 && !start)
            break;
        if (fd < 0 && (fd = connect_or_start(cx, folder)) < 0)
            herd_fail(cx, "%s/" SOCKET_NAME ": %m", path);
        else if (!(channel = submit(cx, fd, request)) && tries == MAX_TRIES)
            herd_fail(cx, "the broker does not start; see %s/" LOG_NAME, path);
    }
    if (folder >= 0)
        close(folder);
    return channel;
}
