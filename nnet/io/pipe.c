#include "io/pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/process.h"

enum { HIGHEST_REPORT_FD = 63, MAX_STAGES = 64, NOT_FOUND = 127 };

void herd_widen_pipe(int fd) {
    (void)fcntl(fd, F_SETPIPE_SZ, 1 << 20);
}

static int spawn_shell(herd_ctx *cx, herd_pipe *command, int theirs, int as, int report) {
    int report_as = (int)HERD_MIN(HIGHEST_REPORT_FD, sysconf(_SC_OPEN_MAX) - 1);
    /* Not pipefail: it changes what && does, and cannot tell SIGPIPE from other failures. */
    char *script =
        herd_format(cx, "{ :; %s\nherd_stages=${PIPESTATUS[*]}; } %d>&-; echo $herd_stages >&%d",
                    command->text, report_as, report_as);
    herd_ctx *attempt = herd_ctx_new(NULL);
    command->pid =
        herd_spawn(attempt, &(herd_spawn_options){.script = script,
                                                  .fds = {HERD_REDIRECT(as, theirs),
                                                          HERD_REDIRECT(report_as, report)}});
    int error = command->pid ? 0 : errno;
    herd_ctx_free(attempt);
    herd_release(script);
    return error;
}

int herd_pipe_start(herd_ctx *cx, herd_pipe *command, const char *text, bool writing) {
    *command = (herd_pipe){.text = text};
    int data[2], report[2];
    if (pipe2(data, O_CLOEXEC) != 0) {
        herd_fail(cx, "cannot run '%s': %m", text);
        return -1;
    }
    int ours = data[writing], theirs = data[!writing], error;
    herd_widen_pipe(ours);
    if (pipe2(report, O_CLOEXEC | O_NONBLOCK) == 0) {
        error = spawn_shell(cx, command, theirs, writing ? STDIN_FILENO : STDOUT_FILENO, report[1]);
        command->report = report[0];
        close(report[1]);
        if (error)
            close(report[0]);
    } else {
        error = errno;
    }
    close(theirs);
    if (!error)
        return ours;
    close(ours);
    command->pid = 0;
    herd_fail(cx, "cannot run '%s' with bash: %s", text, strerror(error));
    return -1;
}

/* Returns the number of stages, and gives each one's status as the shell numbers it. */
static int reap(herd_pipe *command, int statuses[MAX_STAGES]) {
    int status = herd_wait(command->pid), count = 0;
    char report[4 * MAX_STAGES + 1] = "";
    if (read(command->report, report, sizeof report - 1) > 0)
        for (char *at = report; *at && *at != '\n' && count < MAX_STAGES;)
            statuses[count++] = (int)strtol(at, &at, 10);
    if (!count)
        statuses[count++] = status;
    close(command->report);
    command->pid = 0;
    return count;
}

static const char *describe(herd_ctx *cx, int status) {
    if (status > HERD_BY_SIGNAL && status < HERD_BY_SIGNAL + SIGRTMIN)
        return herd_format(cx, "was killed by signal %d (%s)", status - HERD_BY_SIGNAL,
                           strsignal(status - HERD_BY_SIGNAL));
    return herd_format(cx, "exited with status %d%s", status,
                       status == NOT_FOUND ? " (command not found)" : "");
}

void herd_pipe_wait(herd_ctx *cx, herd_pipe *command, bool unwanted) {
    if (!command->pid)
        return;
    int statuses[MAX_STAGES], count = reap(command, statuses), culprit = -1;
    for (int i = count - 1; i >= 0; i--) {
        bool cut_off = statuses[i] == HERD_BY_SIGNAL + SIGPIPE;
        if (statuses[i] && !(cut_off && (unwanted || i < count - 1)))
            culprit = i;
    }
    if (culprit >= 0 && count == 1)
        herd_fail(cx, "the command '%s' %s", command->text, describe(cx, statuses[0]));
    else if (culprit >= 0)
        herd_fail(cx, "stage %d of the command '%s' %s", culprit + 1, command->text,
                  describe(cx, statuses[culprit]));
}

void herd_pipe_abandon(herd_pipe *command) {
    if (!command->pid)
        return;
    int statuses[MAX_STAGES];
    kill(command->pid, SIGTERM);
    reap(command, statuses);
}
