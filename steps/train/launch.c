#include "steps/train/launch.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/cluster_status.h"
#include "os/gpu_lock.h"
#include "os/thread_pool.h"
#include "steps/config/files.h"

enum { FRUITLESS_CALLS = 2, LONGEST_PAUSE = 30 };

typedef struct {
    pid_t pid;
    double due;
    int calls, fruitless; /* The latter in a row. */
} slot;

struct herd_launcher {
    herd_ctx *cx;
    const herd_train_options *opt;
    const char *call, *herd, *folder;
    herd_rendezvous rendezvous;
    HERD_LIST(slot) slots;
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
    for (; *words; words++)
        herd_msg_put(m, "word", *words);
}

/* Whether its call has ended, or was never made. */
static bool is_idle(slot *s) {
    if (s->pid && waitpid(s->pid, NULL, WNOHANG) != 0) {
        s->pid = 0;
        s->due = herd_now() + HERD_MIN(1 << HERD_MIN(s->fruitless, 8), LONGEST_PAUSE) / 2.0;
    }
    return !s->pid;
}

static void wait_for_calls(herd_launcher *l, double seconds, int most_fruitless) {
    double end = herd_now() + seconds;
    HERD_EACH (s, l->slots)
        while (s->fruitless <= most_fruitless && !is_idle(s) && herd_now() < end)
            usleep(5000);
}

static void stop_all(void *launcher) {
    herd_launcher *l = launcher;
    shutdown(l->rendezvous.listener, SHUT_RDWR);
    unlink(l->rendezvous.path);
    wait_for_calls(l, 2, 0);
    HERD_EACH (s, l->slots)
        if (s->pid)
            kill(s->pid, SIGTERM);
    wait_for_calls(l, 5, INT32_MAX);
    herd_remove_folder(l->folder);
}

herd_launcher *herd_launch_workers(herd_ctx *cx, const herd_train_options *opt, char **words,
                                   const char *herd, herd_capacity capacity, int count) {
    herd_launcher *l = HERD_NEW(cx, herd_launcher, 1);
    *l = (herd_launcher){cx, opt,
                         herd_format(cx, "exec %s%s%s", opt->cmd, capacity.gpus ? " --gpu 1" : "",
                                     capacity.runner ? " --rerun false" : ""),
                         .herd = herd};
    l->folder = herd_format(cx, "%s/herd.work", opt->dir);
    herd_remove_folder(l->folder);
    herd_make_folder(cx, l->folder);
    l->rendezvous = herd_rendezvous_listen(
        cx, l->folder, *opt->address || capacity.elsewhere ? opt->address : "127.0.0.1");
    describe_run(l->rendezvous.message, opt, words);
    herd_rendezvous_publish(cx, &l->rendezvous);
    herd_defer(cx, stop_all, l);
    while (l->slots.n < count)
        HERD_PUSH(cx, l->slots);
    herd_launcher_poll(l);
    return l;
}

const herd_rendezvous *herd_launcher_meeting(const herd_launcher *l) {
    return &l->rendezvous;
}

void herd_launcher_note_join(herd_launcher *l, int number) {
    if (number >= 1 && number <= l->slots.n)
        l->slots.v[number - 1].fruitless = 0;
}

static void call(herd_launcher *l, slot *s) {
    herd_ctx *cx = herd_ctx_new(l->cx);
    int number = (int)(s - l->slots.v) + 1;
    const char *again = s->calls++ ? herd_format(cx, ".%d", s->calls) : "";
    const char *log = herd_format(cx, "%s/log/worker.%d%s.log", l->opt->dir, number, again);
    s->fruitless++;
    s->pid = herd_shell_start(cx,
                              herd_format(cx, "%s %s %s work %s %d", l->call,
                                          herd_shell_quote(cx, log), herd_shell_quote(cx, l->herd),
                                          herd_shell_quote(cx, l->rendezvous.path), number),
                              herd_format(cx, "%s/log/launch.log", l->opt->dir));
    herd_ctx_free(cx);
}

void herd_launcher_poll(herd_launcher *l) {
    bool hopeless = true;
    HERD_EACH (s, l->slots) {
        bool idle = is_idle(s);
        hopeless &= s->fruitless >= FRUITLESS_CALLS + !idle;
        if (idle && herd_now() >= s->due)
            call(l, s);
    }
    if (hopeless)
        herd_fail(l->cx, "no worker starts through '%s'; see launch.log and worker.1.log in %s/log",
                  l->opt->cmd, l->opt->dir);
}
