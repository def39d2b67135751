/* herd run: one call of Kaldi's $cmd. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/client.h"
#include "cmd/nfs_refresh.h"
#include "cmd/protocol.h"
#include "cmd/request.h"
#include "os/job_log.h"
#include "os/netfs.h"
#include "os/process.h"
#include "tools/programs.h"

enum { MAX_FAILURES_SHOWN = 5 };
#define LOG_WAIT 3.0 /* Seconds for a log that was written elsewhere to show here. */

typedef struct {
    int number;
    const char *pc;
    bool succeeded, logged;
} remote_job;

typedef struct {
    herd_ctx *cx;
    herd_cmd_request request;
    const char *program;
    int succeeded, failures_shown;
    HERD_LIST(remote_job) remote;
} call;

static volatile sig_atomic_t interrupted;

static void interrupt(int number) {
    interrupted = number;
}

/* A signal that is ignored, as under nohup, stays so. */
static void catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < HERD_LEN(numbers); i++) {
        struct sigaction old;
        sigaction(numbers[i], NULL, &old);
        if (old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &(struct sigaction){.sa_handler = interrupt}, NULL);
    }
}

static HERD_PRINTF(2, 3) void say(const call *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s: %s\n", c->program, herd_vformat(c->cx, format, args));
    va_end(args);
}

static const char *log_of(const call *c, int number) {
    return herd_for_job(c->cx, c->request.log, c->request.name, number);
}

/* Also makes sure of $PWD, which a PC tries if it does not know the folder by its real name. */
static const char *working_directory(herd_ctx *cx) {
    char *real = herd_alloc(cx, PATH_MAX, 1), resolved[PATH_MAX];
    const char *typed = getenv("PWD");
    if (!getcwd(real, PATH_MAX))
        herd_fail(cx, "the working directory: %m");
    else if (!typed || *typed != '/' || !realpath(typed, resolved) || strcmp(resolved, real))
        setenv("PWD", real, 1);
    return real;
}

static void pick_jobs(call *c, herd_msg *m) {
    const herd_cmd_request *r = &c->request;
    for (int i = 0; r->pick != HERD_PICK_ALL && i <= r->last - r->first; i++) {
        const char *log = log_of(c, r->first + i);
        herd_refresh_path(log);
        int status = herd_job_log_status(log);
        c->succeeded += status == 0;
        if (status == 0 || (status > 0 && r->pick == HERD_PICK_INCOMPLETE))
            herd_msg_put_number(m, "skip", r->first + i);
    }
}

static herd_msg *describe(call *c) {
    const herd_cmd_request *r = &c->request;
    const char *dir = working_directory(c->cx);
    herd_msg *m = herd_client_request(c->cx, "call", r->machines);
    mode_t mask = umask(0);
    umask(mask);
    herd_msg_put(m, "dir", dir);
    herd_msg_put(m, "log", r->log);
    herd_msg_put(m, "command", r->command);
    herd_msg_put(m, "name", r->name);
    herd_msg_put(m, "pc", r->pc);
    herd_msg_put_number(m, "first", r->first);
    herd_msg_put_number(m, "last", r->last);
    herd_msg_put_number(m, "gpus", r->gpus);
    herd_msg_put_number(m, "threads", r->threads);
    herd_msg_put_number(m, "memory", r->memory);
    herd_msg_put_number(m, "max-running", r->max_running);
    herd_msg_put_number(m, "rerun", r->rerun);
    herd_msg_put_number(m, "nested", getenv(HERD_JOB_LOG) != NULL);
    herd_msg_put_number(m, "umask", mask);
    herd_msg_put_number(m, "nice", getpriority(PRIO_PROCESS, 0));
    pick_jobs(c, m);
    return m;
}

static void show_failure(call *c, int number, const char *pc, const char *problem) {
    if (c->failures_shown++ < MAX_FAILURES_SHOWN)
        say(c, "%s on %s: %s", log_of(c, number), pc, problem);
}

/* A job's shell reports a program that a signal ended by a status above HERD_BY_SIGNAL. */
static const char *describe_status(herd_ctx *cx, int status) {
    int number = status - HERD_BY_SIGNAL;
    if (number < 1 || number >= SIGRTMIN)
        return herd_format(cx, "status %d", status);
    return herd_format(cx, "status %d, which means that it was killed by signal %d (%s)%s", status,
                       number, strsignal(number),
                       number == SIGKILL
                           ? ". Linux does that when memory runs out; dmesg on that PC would say so"
                           : "");
}

static void take_outcome(call *c, const herd_msg *m) {
    int number = herd_msg_int(m, "job"), status = herd_msg_int(m, "status");
    const char *pc = herd_msg_text(m, "pc"), *problem = herd_msg_text(m, "problem");
    c->succeeded += status == 0;
    if (status)
        show_failure(c, number, pc, *problem ? problem : describe_status(c->cx, status));
    if (!herd_msg_int(m, "local"))
        *HERD_PUSH(c->cx, c->remote) = (remote_job){number, pc, !status, herd_msg_int(m, "logged")};
}

/* The broker kills the jobs when this end closes, and closes its own when they are gone. */
static void cancel(call *c, herd_channel *channel) {
    shutdown(channel->out, SHUT_WR);
    for (double end = herd_now() + HERD_KILL_TIME; !channel->closed && herd_now() < end;)
        herd_channel_wait(c->cx, channel, end - herd_now());
}

/* False if the call was cancelled. */
static bool follow(call *c, herd_channel *channel) {
    const char *cause = NULL;
    while (!cause) {
        herd_msg *m = herd_channel_wait(c->cx, channel, 0.5);
        if (interrupted)
            cause = strsignal(interrupted);
        else if (!m && channel->closed)
            break;
        else if (!m)
            continue;
        else if (herd_msg_is(m, "finished"))
            return true;
        else if (herd_msg_is(m, "ended"))
            take_outcome(c, m);
        else if (herd_msg_is(m, "stopped"))
            cause = "herd stop";
        else
            say(c, "%s%s", herd_msg_is(m, "warning") ? "warning: " : "", herd_msg_text(m, "text"));
    }
    if (!cause) {
        say(c, "the broker has died, and the jobs with it; the next call starts a new one");
        return true;
    }
    cancel(c, channel);
    say(c, "cancelled the jobs (%s)", cause);
    return false;
}

static void refresh_outputs(call *c) {
    const herd_cmd_request *r = &c->request;
    herd_strings named = herd_paths_named(c->cx, r->log, r->command), paths = {0};
    HERD_EACH (path, named) {
        bool varies = *r->name && strstr(*path, r->name);
        for (int i = 0; i < (varies ? c->remote.n : 1); i++)
            *HERD_PUSH(c->cx, paths) = herd_for_job(c->cx, *path, r->name, c->remote.v[i].number);
    }
    herd_refresh(paths);
}

static void check_logs(call *c) {
    double deadline = herd_now() + LOG_WAIT;
    HERD_EACH (job, c->remote) {
        const char *log = log_of(c, job->number);
        while (job->logged && access(log, F_OK) != 0) {
            if (herd_now() > deadline) {
                show_failure(c, job->number, job->pc,
                             "the log does not show here, so that PC does not share this folder");
                c->succeeded -= job->succeeded;
                break;
            }
            usleep(50000);
            herd_refresh_path(log);
        }
    }
}

static int finalize(call *c) {
    const herd_cmd_request *r = &c->request;
    if (c->remote.n) {
        refresh_outputs(c);
        check_logs(c);
    }
    int count = r->last - r->first + 1, failed = count - c->succeeded;
    if (!failed)
        return 0;
    if (count > 1)
        say(c, "%d / %d failed, log is in %s", failed, count,
            herd_replace_name(c->cx, r->log, r->name, "*"));
    else
        say(c, "job failed, log is in %s", log_of(c, r->first));
    if (!*r->name && strstr(r->log, "JOB"))
        say(c, "the log's name has JOB in it, but no range such as JOB=1:4 was given");
    return HERD_CALL_FAILED;
}

void herd_main_run(herd_ctx *cx, char **argv) {
    if (!argv[1] || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
        fputs(herd_cmd_request_usage, stderr);
        herd_set_status(cx, argv[1] ? 0 : HERD_CALL_FAILED);
        return;
    }
    /* Messages take the plain form of Kaldi's runners, so failures stay out of cx. */
    herd_ctx *own = herd_ctx_new(NULL);
    call c = {own, herd_cmd_request_parse(own, argv + 1),
              .program = strcmp(herd_logging.program, "run") ? herd_logging.program : "herd run"};
    herd_channel *channel = herd_error(own) ? NULL : herd_client_send(own, describe(&c), true);
    if (channel) {
        catch_signals();
        herd_set_status(cx, follow(&c, channel) ? finalize(&c) : HERD_CALL_CANCELLED);
    } else {
        say(&c, "%s", herd_error(own));
        herd_set_status(cx, HERD_CALL_FAILED);
    }
    herd_ctx_free(own);
}
