#include "os/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

enum { CANNOT_RUN = 127 };

typedef struct {
    const herd_spawn_options *options;
    pid_t parent;
    sigset_t mask;      /* The caller's. */
    bool shares_memory; /* The child comes from vfork, and so may change nothing but `error`. */
    volatile int error;
} launch;

void herd_reset_signals(void) {
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* All signals are blocked until now, so that no handler of the caller's runs in a program. */
static void set_signals(const launch *l) {
    if (l->options->default_signals) {
        herd_reset_signals();
        return;
    }
    sigset_t mask = l->mask;
    if (!l->options->function) {
        sigemptyset(&mask);
        struct sigaction action;
        for (int number = 1; number < NSIG; number++)
            if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
                (action.sa_handler != SIG_IGN || number == SIGPIPE || number == SIGXFSZ))
                signal(number, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

static void close_from(int first) {
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (int fd = first, end = (int)HERD_MIN(sysconf(_SC_OPEN_MAX), 65536); fd < end; fd++)
        close(fd);
}

static bool is_redirected(const herd_spawn_options *o, int fd) {
    for (int i = 0; i < HERD_MAX_REDIRECTS; i++)
        if (o->fds[i].used && o->fds[i].child == fd)
            return true;
    return false;
}

/* Copies the descriptor to a number that no redirection names, or returns -1. */
static int copy_aside(const herd_spawn_options *o, int fd) {
    int copy = fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
    for (int taken; copy >= 0 && is_redirected(o, taken = copy); close(taken))
        copy = fcntl(fd, F_DUPFD, taken + 1);
    return copy;
}

/* Each source is first copied aside, because one may be another's target. */
static bool set_descriptors(const herd_spawn_options *o) {
    int above = STDERR_FILENO + 1, copies[HERD_MAX_REDIRECTS] = {0};
    for (int i = 0; i < HERD_MAX_REDIRECTS; i++) {
        if (!o->fds[i].used)
            continue;
        above = HERD_MAX(above, o->fds[i].child + 1);
        bool empty = o->fds[i].parent == HERD_NO_FILE;
        int source = empty ? open("/dev/null", O_RDWR) : o->fds[i].parent;
        if (source < 0 || (copies[i] = copy_aside(o, source)) < 0)
            return false;
        if (empty)
            close(source);
    }
    for (int i = 0; i < HERD_MAX_REDIRECTS; i++)
        if (o->fds[i].used && (dup2(copies[i], o->fds[i].child) < 0 || close(copies[i]) != 0))
            return false;
    if (o->close_others) {
        for (int fd = STDERR_FILENO + 1; fd < above; fd++)
            if (!is_redirected(o, fd))
                close(fd);
        close_from(above);
    }
    return true;
}

static bool set_up_child(const launch *l) {
    const herd_spawn_options *o = l->options;
    if (o->name)
        prctl(PR_SET_NAME, o->name);
    if (o->death_signal && (prctl(PR_SET_PDEATHSIG, o->death_signal) || getppid() != l->parent))
        return false;
    if (o->new_session)
        setsid();
    else if (o->new_group)
        setpgid(0, 0);
    if (o->nice)
        setpriority(PRIO_PROCESS, 0, *o->nice);
    set_signals(l);
    return set_descriptors(o) && (!o->folder || chdir(o->folder) == 0);
}

static const char *program_of(const herd_spawn_options *o) {
    return o->function ? "a process" : o->script ? "bash" : o->program ? o->program : o->argv[0];
}

/* Returns only on failure. */
static void load_program(const herd_spawn_options *o) {
    /* Without --norc, bash reads ~/.bashrc whenever it finds itself under sshd. */
    const char *bash[] = {"bash", "--norc", "-c", o->script, NULL};
    char *const *argv = (char *const *)(o->script ? bash : o->argv);
    char *const *env = o->env ? (char *const *)o->env : environ;
    execvpe(program_of(o), argv, env);
    if (o->script && errno == ENOENT)
        execve("/bin/bash", argv, env);
}

static _Noreturn void be_child(launch *l) {
    const herd_spawn_options *o = l->options;
    pid_t grandchild = o->detach ? fork() : 0;
    if (grandchild)
        _exit(grandchild < 0 ? errno : 0);
    if (set_up_child(l)) {
        if (o->function && o->env)
            environ = (char **)o->env;
        if (o->function)
            _exit(o->function(o->arg));
        load_program(o);
    }
    l->error = errno;
    if (!l->shares_memory)
        dprintf(STDERR_FILENO, "herd: cannot run %s: %m\n", program_of(o));
    _exit(CANNOT_RUN);
}

/* vfork copies no page tables, so a trainer of many gigabytes starts a pipe at no cost. */
static __attribute__((noinline)) pid_t start_child(launch *l) {
    /* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork) */
    pid_t pid = l->shares_memory ? vfork() : fork();
    if (pid == 0)
        be_child(l); /* NOLINT(clang-analyzer-unix.Vfork): it makes only system calls. */
    return pid;
}

pid_t herd_spawn(herd_ctx *cx, const herd_spawn_options *options) {
    if (herd_error(cx))
        return 0;
    launch l = {.options = options,
                .parent = getpid(),
                .shares_memory = !options->function && !options->no_wait && !options->detach};
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &l.mask);
    pid_t pid = start_child(&l);
    int error = pid < 0 ? errno : l.error;
    pthread_sigmask(SIG_SETMASK, &l.mask, NULL);
    if (pid > 0 && error)
        herd_wait(pid);
    else if (pid > 0 && options->detach)
        error = herd_wait(pid);
    if (!error)
        return pid;
    herd_fail(cx, "cannot start %s: %s", program_of(options), strerror(error));
    errno = error;
    return 0;
}

int herd_shell_status(int wait_status) {
    return WIFSIGNALED(wait_status) ? HERD_BY_SIGNAL + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}

int herd_wait(pid_t child) {
    if (child <= 0)
        return CANNOT_RUN;
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return herd_shell_status(status);
}

char *herd_output_of(herd_ctx *cx, const char *script, int *status) {
    herd_text text = herd_text_new(cx);
    herd_ctx *attempt = herd_ctx_new(NULL);
    pid_t pid = 0;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) == 0) {
        pid = herd_spawn(attempt,
                         &(herd_spawn_options){.script = script,
                                               .fds = {HERD_REDIRECT(STDIN_FILENO, HERD_NO_FILE),
                                                       HERD_REDIRECT(STDOUT_FILENO, ends[1])}});
        close(ends[1]);
        char piece[4096];
        for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(ends[0], piece, sizeof piece))) > 0;)
            herd_text_add(&text, piece, got);
        close(ends[0]);
    }
    herd_ctx_free(attempt);
    int result = herd_wait(pid);
    if (status)
        *status = result;
    return text.v;
}

static bool is_child(int pid, pid_t parent, const char *except) {
    char path[32], text[256]; /* "pid (name) state parent ...", and the name may hold anything. */
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t count = read(fd, text, sizeof text - 1);
    close(fd);
    text[HERD_MAX(count, 0)] = '\0';
    char *start = strchr(text, '('), *end = strrchr(text, ')');
    if (!start || !end || strlen(end) <= 4 || strtol(end + 4, NULL, 10) != parent)
        return false;
    *end = '\0';
    return !except || strcmp(start + 1, except);
}

herd_ints herd_children(herd_ctx *cx, const char *except) {
    herd_ints children = {0};
    DIR *all = opendir("/proc");
    if (!all)
        return children;
    pid_t self = getpid();
    int pid;
    for (struct dirent *entry; (entry = readdir(all));)
        if (herd_parse_int(entry->d_name, &pid) && is_child(pid, self, except))
            *HERD_PUSH(cx, children) = pid;
    closedir(all);
    return children;
}

void herd_signal_child(pid_t child, int number) {
    if (kill(-child, number) != 0)
        kill(child, number);
}
