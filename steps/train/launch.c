#include "steps/train/launch.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/cluster_status.h"
#include "cmd/protocol.h"
#include "os/file.h"
#include "os/gpu_lock.h"
#include "os/process.h"
#include "os/thread_pool.h"
#include "steps/config/shell_paths.h"
#include "steps/config/shell_utils.h"
#include "steps/train/launch_log.h"
#include "steps/train/stop_listener.h"

/* A slot is given up after so many calls in a row that brought no worker. */
enum { MOST_FAILED_CALLS = 2 };
enum { MOST_SPARES = 8 };
enum { LONGEST_PAUSE = 30, QUIET_SECONDS = 30 };

/* One call of --cmd at a time, for one worker. */
typedef struct {
    pid_t pid;  /* Of the call, or 0. */
    double due; /* When to make the next call. */
    int calls;
    int unjoined;  /* The calls since its worker last joined. */
    bool released; /* The run itself has cancelled the call. */
} slot;

struct herd_launcher {
    herd_ctx *cx;
    const herd_train_options *opt;
    const char *call, *herd, *folder;
    bool runner, cancelled;
    herd_rendezvous rendezvous;
    HERD_LIST(slot) slots;
    int wanted, most; /* Slots, without and with spares. */
    int limit;        /* On the calls, while cards are lent. */
    herd_launch_log *log;
    double alone_since; /* Since when there has been no worker, or 0. */
    bool told_of_wait;
};

static void count_runners(herd_ctx *cx, const char *machines, herd_capacity *c) {
    const herd_cluster_status *cluster = herd_cluster_status_get(cx, machines);
    c->most = c->gpus ? cluster->gpus : cluster->cores;
    HERD_EACH (pc, cluster->pcs) {
        if (!pc->listed)
            continue;
        c->elsewhere |= !pc->local;
        if (!pc->up)
            HERD_WARN("Starting without %s, which %s", pc->name, pc->problem);
        else if (!c->gpus)
            c->free += pc->cores - pc->cores_used;
        else
            HERD_EACH (card, pc->cards)
                c->free += !strcmp(card->state, "free");
    }
}

herd_capacity herd_capacity_of(herd_ctx *cx, const herd_train_options *opt) {
    const char *machines, *use = opt->device_options.use_gpu;
    herd_capacity c = {.gpus =
                           !opt->share_gpus && (!strcmp(use, "optional")
                                                    ? herd_device_wants_gpu(cx, opt->device_options)
                                                    : strcmp(use, "no") != 0),
                       .runner = herd_cmd_is_runner(cx, opt->cmd, &machines)};
    const char *local = strstr(opt->cmd, "run.pl");
    if (c.runner)
        count_runners(cx, machines, &c);
    else if (local && (local == opt->cmd || strchr("/ ", local[-1])))
        c.most = c.free = c.gpus ? HERD_MAX(herd_cards_find(cx).n, 1) : herd_cpu_count();
    else
        c.elsewhere = true;
    return c;
}

static void describe_run(herd_msg *m, const herd_train_options *opt, char **words) {
    herd_msg_put_number(m, "archives", opt->archives);
    herd_msg_put_number(m, "multitask", opt->multitask);
    herd_msg_put_number(m, "frames", opt->frames_per_eg);
    herd_msg_put_number(m, "first-jobs", opt->first_jobs);
    herd_msg_put_number(m, "last-jobs", opt->last_jobs);
    herd_msg_put_number(m, "fitted-workers", opt->fitted_workers);
    for (; *words; words++)
        herd_msg_put(m, "word", *words);
}

/* Whether the slot's call has ended, or was never made. */
static bool is_idle(herd_launcher *l, slot *s) {
    int status = 0;
    if (s->pid && waitpid(s->pid, &status, WNOHANG) != 0) {
        s->pid = 0;
        s->due = herd_now() + HERD_MIN(1 << HERD_MIN(s->unjoined, 8), LONGEST_PAUSE) / 2.0;
        l->cancelled |=
            l->runner && !s->released && herd_shell_status(status) == HERD_CALL_CANCELLED;
        s->released = false;
    }
    return !s->pid;
}

static void wait_for_calls(herd_launcher *l, double seconds, bool only_joined) {
    double end = herd_now() + seconds;
    HERD_EACH (s, l->slots)
        while (!(only_joined && s->unjoined) && !is_idle(l, s) && herd_now() < end)
            usleep(5000);
}

static void stop_all(void *launcher) {
    herd_launcher *l = launcher;
    shutdown(l->rendezvous.listener, SHUT_RDWR);
    herd_remove_file(l->rendezvous.path);
    wait_for_calls(l, 2, true);
    HERD_EACH (s, l->slots)
        if (s->pid)
            kill(s->pid, SIGTERM);
    wait_for_calls(l, 5, false);
    herd_remove_folder(l->folder);
}

herd_launcher *herd_launch_workers(herd_ctx *cx, const herd_train_options *opt, char **words,
                                   const char *herd, herd_capacity capacity, int count) {
    herd_launcher *l = HERD_NEW(cx, herd_launcher, 1);
    *l = (herd_launcher){
        .cx = cx,
        .opt = opt,
        .runner = capacity.runner,
        .limit = INT32_MAX,
        .log = herd_launch_log_open(cx, opt->dir),
        .call = herd_format(cx, "exec %s%s%s", opt->cmd, capacity.gpus ? " --gpu 1" : "",
                            capacity.runner ? " --gpus-per-job 1 --rerun false" : ""),
        .herd = herd};
    l->folder = herd_format(cx, "%s/herd.work", opt->dir);
    herd_remove_folder(l->folder);
    herd_make_folder(cx, l->folder);
    l->rendezvous = herd_rendezvous_listen(
        cx, l->folder, *opt->address || capacity.elsewhere ? opt->address : "127.0.0.1",
        herd_parse_ports(cx, opt->ports));
    describe_run(l->rendezvous.message, opt, words);
    herd_rendezvous_publish(cx, &l->rendezvous);
    herd_defer(cx, stop_all, l);
    l->wanted = l->most = count;
    if (capacity.gpus || capacity.elsewhere) /* A spare on this PC's CPUs would be no better. */
        l->most = HERD_MAX(
            count, HERD_MIN(count + MOST_SPARES, capacity.most ? capacity.most : INT32_MAX));
    herd_launcher_add_spares(l, 0);
    return l;
}

const herd_rendezvous *herd_launcher_rendezvous(const herd_launcher *l) {
    return &l->rendezvous;
}

int herd_launcher_wanted(const herd_launcher *l) {
    return l->wanted;
}

bool herd_launcher_has_spares(const herd_launcher *l) {
    return l->most > l->wanted;
}

void herd_launcher_add_spares(herd_launcher *l, int count) {
    while (l->slots.n < HERD_MIN(l->wanted + count, l->most))
        HERD_PUSH(l->cx, l->slots);
}

static bool has_call(const slot *s) {
    return s->pid && !s->released;
}

static int count_calls(const herd_launcher *l) {
    int count = 0;
    HERD_EACH (s, l->slots)
        count += has_call(s);
    return count;
}

static void release(slot *s) {
    kill(s->pid, SIGTERM);
    s->released = true;
    s->unjoined = 0;
}

void herd_launcher_limit(herd_launcher *l, int calls) {
    l->limit = calls;
    for (int i = l->slots.n - 1; i >= 0 && count_calls(l) > calls; i--)
        if (has_call(&l->slots.v[i]) && l->slots.v[i].unjoined)
            release(&l->slots.v[i]);
}

bool herd_launcher_has_worker(const herd_launcher *l, int number) {
    return number >= 1 && number <= l->slots.n && has_call(&l->slots.v[number - 1]) &&
           !l->slots.v[number - 1].unjoined;
}

int herd_launcher_count_workers(const herd_launcher *l) {
    int count = 0;
    for (int number = 1; number <= l->slots.n; number++)
        count += herd_launcher_has_worker(l, number);
    return count;
}

void herd_launcher_release(herd_launcher *l, herd_ints numbers) {
    HERD_EACH (number, numbers)
        if (herd_launcher_has_worker(l, *number))
            release(&l->slots.v[*number - 1]);
    double end = herd_now() + HERD_TERM_GRACE + HERD_KILL_TIME;
    HERD_EACH (s, l->slots)
        while (s->released && !is_idle(l, s) && herd_now() < end)
            usleep(5000);
}

void herd_launcher_cancel(herd_launcher *l) {
    l->cancelled = true;
}

void herd_launcher_note_join(herd_launcher *l, int number) {
    if (number >= 1 && number <= l->slots.n)
        l->slots.v[number - 1].unjoined = 0;
}

static const char *worker_log(herd_ctx *cx, const herd_launcher *l, const slot *s) {
    return herd_format(cx, "%s/log/worker.%d%s.log", l->opt->dir, (int)(s - l->slots.v) + 1,
                       s->calls > 1 ? herd_format(cx, ".%d", s->calls) : "");
}

static void call(herd_launcher *l, slot *s) {
    herd_ctx *cx = herd_ctx_new(l->cx);
    s->calls++;
    s->unjoined++;
    const char *text = herd_format(
        cx, "%s %s %s work %s %d", l->call, herd_shell_quote(cx, worker_log(cx, l, s)),
        herd_shell_quote(cx, herd_job_word(cx, l->herd)),
        herd_shell_quote(cx, herd_job_word(cx, l->rendezvous.path)), (int)(s - l->slots.v) + 1);
    s->pid = herd_shell_start(cx, text, herd_launch_log_path(l->log));
    herd_ctx_free(cx);
}

static void give_up(herd_launcher *l, const slot *ended) {
    herd_ctx *cx = l->cx;
    const char *reason = herd_worker_log_error(cx, worker_log(cx, l, ended));
    herd_fail(cx, "no worker starts through '%s' (see launch.log and worker.1.log in %s/log):%s",
              l->opt->cmd, l->opt->dir,
              reason ? herd_format(cx, "\n  %s", reason) : herd_launch_log_summary(l->log, cx));
}

/* Tells the user why there is no worker: in the runner's words, if it has any. */
static void explain_wait(herd_launcher *l) {
    herd_ctx *cx = herd_ctx_new(l->cx);
    const char *reason = herd_launch_log_wait(l->log, cx);
    if (reason || (!l->told_of_wait && herd_now() - l->alone_since > QUIET_SECONDS)) {
        printf("Waiting for '%s' to start a worker%s%s\n", l->opt->cmd, reason ? ": it needs " : "",
               reason ? reason : "");
        l->told_of_wait = true;
    }
    herd_ctx_free(cx);
}

void herd_launcher_poll(herd_launcher *l, bool has_workers) {
    bool hopeless = true;
    const slot *ended = NULL;
    HERD_EACH (s, l->slots) {
        ended = is_idle(l, s) ? s : ended;
        hopeless &= s->unjoined >= MOST_FAILED_CALLS + (s->pid != 0);
    }
    if (l->cancelled)
        herd_fail(l->cx, HERD_RUN_STOPPED);
    else if (hopeless && ended)
        give_up(l, ended);
    HERD_EACH (s, l->slots)
        if (!s->pid && herd_now() >= s->due && count_calls(l) < l->limit && !herd_error(l->cx))
            call(l, s);
    if (has_workers || !l->limit)
        l->alone_since = l->told_of_wait = 0;
    else if (!l->alone_since)
        l->alone_since = herd_now();
    else if (herd_now() - l->alone_since > HERD_QUIET_WAIT)
        explain_wait(l);
}
