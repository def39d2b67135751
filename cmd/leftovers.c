#include "cmd/leftovers.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cmd/daemon.h"

static const char *program_of(herd_ctx *cx, int pid) {
    char path[PATH_MAX] = "";
    (void)!readlink(herd_format(cx, "/proc/%d/exe", pid), path, sizeof path - 1);
    const char *slash = strrchr(path, '/');
    return slash ? herd_strdup(cx, slash + 1) : "a process";
}

static bool is_shell(const char *program) {
    return !strcmp(program, "bash") || !strcmp(program, "dash") || !strcmp(program, "sh");
}

static bool input_has_ended(herd_ctx *cx, int pid) {
    const char *path = herd_format(cx, "/proc/%d/fd/0", pid);
    struct stat input;
    if (stat(path, &input) != 0 || !S_ISFIFO(input.st_mode))
        return false;
    struct pollfd end = {.fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    bool ended = poll(&end, 1, 0) > 0 && (end.revents & POLLHUP);
    close(end.fd);
    return ended;
}

/* The permissions of a link in /proc/PID/fd show how the file was opened. */
static bool has_output_file(herd_ctx *cx, int pid, const struct stat *log) {
    DIR *fds = opendir(herd_format(cx, "/proc/%d/fd", pid));
    bool found = false;
    for (struct dirent *entry; fds && !found && (entry = readdir(fds));) {
        struct stat link, file;
        found = fstatat(dirfd(fds), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
                (link.st_mode & S_IWUSR) && fstatat(dirfd(fds), entry->d_name, &file, 0) == 0 &&
                S_ISREG(file.st_mode) && (file.st_ino != log->st_ino || file.st_dev != log->st_dev);
    }
    if (fds)
        closedir(fds);
    return found;
}

herd_leftovers herd_leftovers_find(herd_ctx *cx, pid_t session, int log_fd) {
    herd_leftovers found = {0};
    herd_text names = herd_text_new(cx);
    struct stat log = {0};
    fstat(log_fd, &log);
    herd_ints children = herd_children(cx, HERD_BROKER_NAME);
    HERD_EACH (pid, children) {
        if (getsid(*pid) != session)
            continue;
        const char *program = program_of(cx, *pid);
        herd_text_printf(&names, "%s%s", names.n ? ", " : "", program);
        found.finishing |= input_has_ended(cx, *pid);
        found.writing |= is_shell(program) || has_output_file(cx, *pid, &log);
    }
    found.names = names.v;
    return found;
}
