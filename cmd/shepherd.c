#include "cmd/shepherd.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/daemon.h"
#include "cmd/leftovers.h"
#include "cmd/nfs_refresh.h"
#include "cmd/protocol.h"
#include "cmd/request.h"
#include "cmd/rerun.h"
#include "os/channel.h"
#include "os/gpu_lock.h"
#include "os/job_log.h"
#include "os/netfs.h"

/* Seconds that a job's background processes get after its shell ends, and that they get if they are
 * finishing what the job sent them, as `>(gzip >out)` does. */
#define LEFTOVER_GRACE 5.0
#define FINISHING_GRACE 3600.0
/* Linux takes no longer argument than 128 KiB. */
enum { MAX_SCRIPT_ARGUMENT = 100000 };

typedef struct {
    herd_ctx *cx;
    const herd_msg *start;
    const _Atomic double *lease;
    const char *command, *log_path;
    const char *cards; /* As for CUDA_VISIBLE_DEVICES. */
    int card_count;
    herd_job_log log;
    pid_t shell;
    int status; /* The shell's, or -1 while it runs. */
    bool cancelled;
    herd_leftovers leftovers;
    const char *problem; /* Why the job has failed though its shell has not, or "". */
    herd_strings warnings;
    bool exposed; /* See herd_fence_result. */
} job;

/* Variables that describe a PC or a login, and so are not sent to other PCs. */
static bool belongs_to_pc(const char *variable) {
    static const char *const patterns[] = {
        "HOME=*",    "USER=*",   "LOGNAME=*", "SHELL=*", "HOSTNAME=*", "HOST=*",       "TMPDIR=*",
        "DISPLAY=*", "XAUTH*=*", "SSH_*=*",   "XDG_*=*", "DBUS_*=*",   "KRB5CCNAME=*", "WAYLAND*=*",
    };
    for (int i = 0; i < HERD_LEN(patterns); i++)
        if (!fnmatch(patterns[i], variable, 0))
            return true;
    return false;
}

static void adopt_callers_settings(job *j) {
    bool remote = herd_msg_int(j->start, "remote");
    herd_strings env = {0}, callers = herd_msg_all(j->cx, j->start, "env");
    for (char **own = environ; remote && *own; own++)
        if (belongs_to_pc(*own))
            *HERD_PUSH(j->cx, env) = *own;
    HERD_EACH (variable, callers)
        if (!remote || !belongs_to_pc(*variable))
            *HERD_PUSH(j->cx, env) = *variable;
    *HERD_PUSH(j->cx, env) = NULL;
    environ = (char **)env.v;
    tzset();
    umask(herd_msg_int(j->start, "umask"));
}

/* The folder may be known here only by the name that has symbolic links in it. */
static bool enter_folder(job *j) {
    const char *names[] = {herd_msg_text(j->start, "dir"), getenv("PWD")};
    for (int i = 0; i < HERD_LEN(names) && names[i]; i++) {
        if (herd_msg_int(j->start, "refresh"))
            herd_refresh_path(names[i]);
        if (chdir(names[i]) == 0)
            return true;
    }
    return false;
}

/* Returns the card that another process holds, if there is one. */
static const char *hold_cards(job *j, herd_ctx *locks) {
    herd_strings ids = herd_msg_all(j->cx, j->start, "card");
    herd_strings uuids = herd_msg_all(j->cx, j->start, "uuid");
    herd_text list = herd_text_new(j->cx);
    for (int i = 0; i < HERD_MIN(ids.n, uuids.n); i++) {
        if (!herd_card_hold(locks, &(herd_card){.id = ids.v[i], .uuid = uuids.v[i]}))
            return ids.v[i];
        herd_text_printf(&list, "%s%s", j->card_count++ ? "," : "", ids.v[i]);
    }
    j->cards = list.v;
    return NULL;
}

/* The cards are exported after path.sh has run, because it may set other cards. */
static const char *script(job *j) {
    const char *text = herd_format(j->cx,
                                   "[ ! -f ./path.sh ] || . ./path.sh; export "
                                   "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=%s; ( %s)",
                                   *j->cards ? herd_shell_quote(j->cx, j->cards) : "", j->command);
    if (strlen(text) <= MAX_SCRIPT_ARGUMENT)
        return text;
    int fd = memfd_create("job", 0);
    herd_write_fully(fd, text, strlen(text));
    return herd_format(j->cx, ". /dev/fd/%d", fd);
}

static pid_t start_shell(job *j) {
    setenv(HERD_JOB_LOG, j->log_path, 1);
    setenv(HERD_GRANTED_GPUS, herd_format(j->cx, "%d", j->card_count), 1);
    int nice = herd_msg_int(j->start, "nice");
    return herd_spawn(j->cx, &(herd_spawn_options){
                                 .script = script(j),
                                 .nice = &nice,
                                 .fds = {HERD_REDIRECT(STDOUT_FILENO, j->log.fd),
                                         HERD_REDIRECT(STDERR_FILENO, j->log.fd)},
                                 .new_session = true,
                                 .death_signal = SIGKILL,
                                 .default_signals = true,
                                 .no_wait = true,
                             });
}

/* Reaps what has ended, and tells whether any process of the job is left. */
static bool any_left(job *j) {
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        if (pid == j->shell)
            j->status = herd_shell_status(status);
    if (pid < 0 || j->status < 0)
        return pid == 0;
    herd_ints children = herd_children(j->cx, HERD_BROKER_NAME);
    herd_release(children.v);
    return children.n > 0;
}

/* Orphans become this process's children, so repeating this reaches every descendant. */
static void signal_job(job *j, int number) {
    if (j->status < 0)
        kill(-j->shell, number);
    herd_ints children = herd_children(j->cx, HERD_BROKER_NAME);
    HERD_EACH (child, children)
        herd_signal_child(*child, number);
    herd_release(children.v);
}

static bool lease_ended(const job *j) {
    return herd_lease_clock() > *j->lease;
}

static void await_signal(job *j, double seconds) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    struct timespec limit = {.tv_nsec = (long)(seconds * 1e9)};
    j->cancelled |= sigtimedwait(&wanted, NULL, &limit) == SIGTERM;
}

static void end_job(job *j) {
    signal_job(j, SIGTERM);
    double deadline = herd_now() + HERD_TERM_GRACE;
    while (any_left(j)) {
        if (herd_now() > deadline || lease_ended(j))
            signal_job(j, SIGKILL);
        await_signal(j, 0.02);
    }
}

static bool leftovers_are_overdue(job *j, double waited) {
    if (waited < LEFTOVER_GRACE)
        return false;
    bool noted = j->leftovers.finishing;
    j->leftovers = herd_leftovers_find(j->cx, j->shell, j->log.fd);
    if (j->leftovers.finishing && !noted)
        herd_job_log_note(&j->log, "Waiting for %s to finish in the background",
                          j->leftovers.names);
    return !j->leftovers.finishing || waited > FINISHING_GRACE;
}

/* Returns once no process of the job is left. True if some had to be killed. */
static bool watch(job *j) {
    double shell_seen = herd_now();
    while (any_left(j)) {
        if (j->status < 0)
            shell_seen = herd_now();
        if (j->cancelled || lease_ended(j) || leftovers_are_overdue(j, herd_now() - shell_seen)) {
            end_job(j);
            return true;
        }
        await_signal(j, 0.25);
    }
    return false;
}

static void warn(job *j, const char *text) {
    herd_job_log_note(&j->log, "Warning: %s", text);
    *HERD_PUSH(j->cx, j->warnings) = herd_format(j->cx, "%s: %s", j->log_path, text);
}

static void report_killing(job *j) {
    herd_job_log_note(&j->log, j->cancelled ? "Cancelled"
                                            : "Killed what the job had left in the background");
    if (j->status != 0)
        return;
    if (j->cancelled) {
        j->status = HERD_BY_SIGNAL + SIGTERM;
    } else if (j->leftovers.writing || j->leftovers.finishing) {
        j->status = 1;
        j->problem = herd_format(j->cx,
                                 "the job left %s in the background, which was killed before it "
                                 "had finished writing; end the job with `wait`, or kill it there",
                                 j->leftovers.names);
        herd_job_log_note(&j->log, "Failed: %s", j->problem);
    } else if (*j->leftovers.names) {
        warn(j, herd_format(j->cx, "killed %s, which the job had left in the background",
                            j->leftovers.names));
    }
}

static void exit_if_lease_ended(const job *j) {
    if (lease_ended(j))
        _exit(1);
}

/* NFS knows a user by number, so the same name with another number is a stranger to it. */
static void explain_refusal(job *j) {
    const char *caller = herd_msg_text(j->start, "uid");
    if (*caller && strtoul(caller, NULL, 10) != geteuid())
        j->problem = herd_format(j->cx, "%s; " HERD_OTHER_UID " %u there and %s on the calling PC",
                                 herd_error(j->cx), geteuid(), caller);
}

static void run(job *j, herd_strings paths) {
    exit_if_lease_ended(j);
    herd_rerun *rerun = herd_rerun_new(j->cx, j->start, j->log_path);
    j->log = herd_job_log_open(j->cx, j->log_path, j->command);
    if (j->log.refused)
        explain_refusal(j);
    if (*j->cards)
        herd_job_log_note(&j->log, "GPUs: %s", j->cards);
    if (rerun && !herd_error(j->cx))
        herd_rerun_begin(rerun, &j->log, paths);
    exit_if_lease_ended(j);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (!(j->shell = start_shell(j)))
        return;
    bool killed = watch(j);
    exit_if_lease_ended(j);
    if (killed)
        report_killing(j);
    const char *warning = rerun ? herd_rerun_end(rerun, &j->exposed) : NULL;
    if (warning)
        warn(j, warning);
    herd_job_log_close(&j->log, herd_msg_int(j->start, "threads"), j->status);
    if (rerun)
        herd_rerun_protect_log(rerun);
}

static herd_msg *reply_with(herd_ctx *cx, const char *type, const char *key, const char *value) {
    herd_msg *reply = herd_msg_new(cx, type);
    herd_msg_put(reply, key, value);
    return reply;
}

static herd_msg *run_in_folder(job *j) {
    herd_ctx *cx = j->cx;
    bool refresh = herd_msg_int(j->start, "refresh");
    herd_strings paths = herd_paths_named(cx, j->log_path, j->command);
    if (refresh) {
        herd_strings all = herd_msg_all(cx, j->start, "folder");
        HERD_EACH (path, paths)
            *HERD_PUSH(cx, all) = *path;
        herd_refresh(all);
    }
    run(j, paths);
    herd_msg *reply = reply_with(cx, "ended", "problem",
                                 *j->problem || !herd_error(cx) ? j->problem : herd_error(cx));
    HERD_EACH (warning, j->warnings)
        herd_msg_put(reply, "warning", *warning);
    herd_msg_put_number(reply, "exposed", j->exposed);
    herd_msg_put_number(reply, "status", herd_error(cx) ? 1 : j->status);
    if (refresh) {
        herd_msg_put_number(reply, "logged", access(j->log_path, F_OK) == 0);
        herd_strings folders = herd_folders_of(cx, paths);
        HERD_EACH (folder, folders)
            herd_msg_put(reply, "folder", *folder);
    }
    return reply;
}

herd_msg *herd_shepherd_run(herd_ctx *cx, const herd_msg *start, const _Atomic double *lease) {
    const char *name = herd_msg_text(start, "name");
    int number = herd_msg_int(start, "job");
    job j = {.cx = cx,
             .start = start,
             .lease = lease,
             .status = -1,
             .problem = "",
             .command = herd_for_job(cx, herd_msg_text(start, "command"), name, number),
             .log_path = herd_for_job(cx, herd_msg_text(start, "log"), name, number)};
    herd_ctx *locks = herd_ctx_new(cx);
    const char *held = hold_cards(&j, locks); /* Under this PC's HERD_LOCK_DIR, not the caller's. */
    adopt_callers_settings(&j);
    herd_msg *reply;
    if (herd_error(cx))
        reply = reply_with(cx, "unfit", "problem", herd_error(cx));
    else if (held)
        reply = reply_with(cx, "held", "card", held);
    else if (!enter_folder(&j))
        reply = reply_with(
            cx, "unfit", "problem",
            herd_format(cx, "lacks the working directory %s (%m); mount it there under that name",
                        herd_msg_text(start, "dir")));
    else
        reply = run_in_folder(&j);
    herd_ctx_free(locks);
    return reply;
}
