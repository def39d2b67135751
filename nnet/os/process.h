/* Starting, waiting for and signalling processes. Every process that Herd starts begins here.
 *
 *     pid_t pid = herd_spawn(cx, &(herd_spawn_options){
 *         .script = "gunzip -c a.gz", .fds = {HERD_REDIRECT(STDOUT_FILENO, ends[1])}});
 *     int status = herd_wait(pid); */
#ifndef HERD_OS_PROCESS_H
#define HERD_OS_PROCESS_H

#include <sys/types.h>

#include "base/ctx.h"

/* A shell gives this status, plus the signal's number, for a process that a signal ended. */
enum { HERD_BY_SIGNAL = 128 };

typedef struct {
    bool used;
    int child, parent;
} herd_redirect;

/* The child's descriptor `child_fd` is the parent's `parent_fd`, or /dev/null for HERD_NO_FILE. */
#define HERD_REDIRECT(child_fd, parent_fd) \
    { true, child_fd, parent_fd }
enum { HERD_NO_FILE = -1, HERD_MAX_REDIRECTS = 4 };

typedef struct {
    /* What the child runs. Set one of these three. */
    const char *script;         /* Text for bash. */
    const char *const *argv;    /* Ends with NULL. argv[0] is looked for on PATH. */
    int (*function)(void *arg); /* Runs in a fork of this process, and gives its exit status. */

    const char *program; /* The file to run, if it is not argv[0]. */
    void *arg;
    const char *name; /* What `ps` calls the process of a function. */

    const char *const *env; /* Ends with NULL. The default is this process's environment. */
    const char *folder;     /* The working directory. */
    const int *nice;
    herd_redirect fds[HERD_MAX_REDIRECTS];
    bool close_others; /* Closes the descriptors above 2 that `fds` does not name. */

    bool new_group, new_session;
    int death_signal; /* The child gets it when the thread that started it ends. */
    bool detach;      /* The process is not this one's child, and its pid is not known. */
    /* Unblocks all signals and gives them their default actions. Without this a function has the
     * caller's signals, and a program ignores those that the caller does (as under nohup), except
     * SIGPIPE and SIGXFSZ. */
    bool default_signals;
    /* Returns before the program is loaded, which can hang on a network file system. A program that
     * cannot be loaded then says so on its standard error and exits with status 127. */
    bool no_wait;
} herd_spawn_options;

/* Returns the child's pid, or 0 if cx has failed or fails here, in which case errno is set. */
pid_t herd_spawn(herd_ctx *cx, const herd_spawn_options *options);
/* Waits for the child and returns its status as a shell numbers it; 127 for pid 0. */
int herd_wait(pid_t child);
/* Turns a status from waitpid into a shell's. */
int herd_shell_status(int wait_status);
/* Runs a bash script with no input and returns what it printed. Its failure is not cx's; `status`
 * receives it, unless it is NULL. */
char *herd_output_of(herd_ctx *cx, const char *script, int *status);

/* This process's children, apart from those that `ps` calls `except`, which may be NULL. */
herd_ints herd_children(herd_ctx *cx, const char *except);
/* Signals the child, and its group if it leads one. */
void herd_signal_child(pid_t child, int number);
/* Unblocks all signals and gives them their default actions. */
void herd_reset_signals(void);

#endif
