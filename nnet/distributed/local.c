#include "distributed/local.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "distributed/coordinator.h"
#include "os/file.h"
#include "os/gpu_lock.h"
#include "os/process.h"

typedef struct {
    herd_ctx *cx;
    herd_local_group group;
    herd_strings cards;
    const char *stem; /* Of the names of the files that workers exchange. */
    herd_local_task *task;
    void *arg;
    herd_coordinator *coordinator;
    pid_t *pids; /* By slot, from 1. It is 0 where the slot has no process. */

    /* For the process that is being started. */
    int socket;
    const char *card;
} launcher;

static herd_strings claim_cards(herd_ctx *cx, herd_local_group group) {
    herd_strings cards =
        group.gpus && !group.cards.n ? herd_cards_claim(cx, group.size) : group.cards;
    if (group.gpus && cards.n < (group.share_gpus ? 1 : group.size))
        herd_fail(cx, "%d GPUs are wanted, but this job could have only %d", group.size, cards.n);
    return cards;
}

static int run_worker(void *arg) {
    const launcher *l = arg;
    herd_ctx *cx = herd_ctx_new(NULL);
    if (*l->card)
        herd_card_make_visible(l->card, l->group.process->set_variable);
    herd_member *member =
        herd_member_new(l->socket, (herd_member_options){.process = l->group.process,
                                                         .patience = l->group.patience});
    herd_rank_info rank_info = herd_member_await_group(member, cx, l->stem);
    herd_nccl_configure(cx, rank_info);
    if (rank_info.rank > 0)
        herd_logging.fd = -1;
    l->task(cx, rank_info, l->arg);
    herd_msg *last = herd_msg_new(cx, herd_error(cx) ? HERD_WORKER_FAILED : "done");
    herd_msg_put(last, "why", herd_error(cx) ? herd_error(cx) : "");
    herd_msg_put_number(last, "status", herd_status(cx));
    herd_member_send(member, last);
    while (pause()) { /* The other workers may still need this one's end of NCCL. */
    }
    return 0;
}

static void start_worker(launcher *l, int slot) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        herd_fail(l->cx, "cannot start worker %d: %m", slot);
        return;
    }
    l->socket = ends[1];
    l->card = l->cards.n ? l->cards.v[(slot - 1) % l->cards.n] : "";
    herd_coordinator_adopt(l->coordinator, slot, l->card, ends[0]);
    fflush(NULL);
    l->pids[slot] = herd_spawn(
        l->cx, &(herd_spawn_options){.function = run_worker, .arg = l, .death_signal = SIGKILL});
    close(ends[1]);
}

static void start(void *arg) {
    launcher *l = arg;
    for (int slot = 1; slot <= l->group.size && !herd_error(l->cx); slot++)
        if (!l->pids[slot])
            start_worker(l, slot);
}

static const char *stop(void *arg, const herd_worker *w) {
    launcher *l = arg;
    pid_t pid = l->pids[w->slot];
    if (!pid)
        return NULL;
    l->pids[w->slot] = 0;
    kill(pid, SIGKILL);
    int number = herd_wait(pid) - HERD_BY_SIGNAL;
    return number > 0 ? herd_format(l->cx, "process %d was killed by signal %d (%s)", pid, number,
                                    strsignal(number))
                      : NULL;
}

void herd_local_run(herd_ctx *parent, herd_local_group group, herd_local_task *task, void *arg) {
    herd_ctx *cx = herd_ctx_new(parent);
    launcher l = {.cx = cx, .group = group, .task = task, .arg = arg};
    l.cards = claim_cards(cx, group);
    l.stem = herd_format(cx, "%s/group", herd_temporary_folder(cx));
    l.pids = HERD_NEW(cx, pid_t, group.size + 1);
    l.coordinator = herd_coordinator_new(
        cx, (herd_coordinator_options){.hooks = {.arg = &l, .start = start, .stop = stop},
                                       .expected = group.size,
                                       .most = group.size,
                                       .patience = group.patience,
                                       .transport = group.transport});
    /* A group that ends without a failure has asked for another transport. */
    for (int done = 0, rank; done < group.size && !herd_error(cx);) {
        herd_coordinator_form_group(l.coordinator);
        for (done = 0; done < group.size && herd_coordinator_next(l.coordinator, &rank);)
            done++;
    }
    herd_ctx_free(cx);
}

/* A self-test's settings and results, in memory that the workers share with their parent. */
typedef struct {
    bool gpus;
    size_t bytes;
    char transport[256];
    double seconds;
} trial;

static void run_trial(herd_ctx *cx, herd_rank_info rank_info, void *arg) {
    enum { WIDTH = 1024 };
    trial *t = arg;
    herd_dev *dev =
        t->gpus ? herd_gpu_open(cx, HERD_ANY_CARD, HERD_PRECISION_DEFAULT) : herd_cpu_open(cx);
    if (!dev)
        return;
    int rows = (int)(t->bytes / sizeof(float) / WIDTH) + 1;
    herd_snapshot shape = {dev, {.rows = rows, .cols = WIDTH, .stride = WIDTH}, {0}};
    herd_snapshot *model = herd_snapshot_like(cx, &shape), *mean = herd_snapshot_like(cx, &shape);
    herd_averager *averager = herd_averager_open(cx, rank_info, model);
    double seconds = herd_average_timed(averager, model, mean);
    if (rank_info.rank == 0) {
        snprintf(t->transport, sizeof t->transport, "%s", herd_averager_describe(averager));
        t->seconds = seconds;
    }
}

herd_local_trial herd_local_try(herd_ctx *cx, herd_local_group group, size_t bytes) {
    trial *t = mmap(NULL, sizeof *t, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (t == MAP_FAILED) {
        herd_fail(cx, "cannot share memory with the workers: %m");
        return (herd_local_trial){"", 0};
    }
    *t = (trial){.gpus = group.gpus, .bytes = bytes};
    herd_local_run(cx, group, run_trial, t);
    herd_local_trial result = {herd_strdup(cx, t->transport), t->seconds};
    munmap(t, sizeof *t);
    return result;
}
