#include "os/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

void herd_close_from(int first) {
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (int fd = first, end = (int)HERD_MIN(sysconf(_SC_OPEN_MAX), 65536); fd < end; fd++)
        close(fd);
}

void herd_reset_signals(void) {
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void herd_become_server(const int fds[3], const char *const *args, char *const *env) {
    const char *argv[8] = {"herd", "serve"};
    for (int i = 0; args[i] && i + 3 < HERD_LEN(argv); i++)
        argv[i + 2] = args[i];
    int moved[3];
    for (int i = 0; i < 3; i++)
        moved[i] = fcntl(fds[i], F_DUPFD, 3);
    for (int i = 0; i < 3; i++)
        dup2(moved[i], i);
    herd_close_from(3);
    setsid();
    herd_reset_signals();
    /* This runs the same build even after `make` has replaced the file. */
    if (chdir("/") == 0)
        execve("/proc/self/exe", (char *const *)argv, env);
    _exit(127);
}

static bool is_child(int pid, pid_t parent) {
    char path[32], text[256]; /* "pid (name) state parent ...", and the name may hold anything. */
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t count = read(fd, text, sizeof text - 1);
    close(fd);
    text[HERD_MAX(count, 0)] = '\0';
    const char *end = strrchr(text, ')');
    return end && strlen(end) > 4 && strtol(end + 4, NULL, 10) == parent &&
           !strstr(text, "(" HERD_BROKER_NAME ")");
}

herd_ints herd_children(herd_ctx *cx) {
    herd_ints children = {0};
    DIR *all = opendir("/proc");
    if (!all)
        return children;
    pid_t self = getpid();
    int pid;
    for (struct dirent *entry; (entry = readdir(all));)
        if (herd_parse_int(entry->d_name, &pid) && is_child(pid, self))
            *HERD_PUSH(cx, children) = pid;
    closedir(all);
    return children;
}

void herd_signal_child(pid_t child, int number) {
    if (kill(-child, number) != 0)
        kill(child, number);
}

double herd_lease_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
