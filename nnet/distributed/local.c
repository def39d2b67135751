#include "distributed/local.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "distributed/coordinator.h"
#include "os/file.h"
#include "os/gpu_lock.h"

typedef struct {
    herd_local_group group;
    herd_strings cards;
    const char *folder;
    herd_local_task *task;
    void *arg;
} plan;

static herd_strings claim_cards(herd_ctx *cx, herd_local_group group) {
    if (!group.gpus)
        return (herd_strings){0};
    int count = herd_cards_claim(cx, group.size);
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (count < (group.contribution ? 1 : group.size) || !list)
        herd_fail(cx, "%d GPUs are wanted, but this job could have only %d", group.size, count);
    return herd_split(cx, list ? list : "", ",");
}

static _Noreturn void be_member(const plan *p, int rank, int socket) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    herd_ctx *cx = herd_ctx_new(NULL);
    if (p->cards.n)
        setenv("CUDA_VISIBLE_DEVICES", p->cards.v[rank % p->cards.n], 1);
    if (rank > 0)
        herd_logging.fd = -1;
    herd_rank_info rank_info = {herd_member_new(socket, p->group.patience, NULL),
                                rank,
                                p->group.size,
                                p->group.transport,
                                herd_format(cx, "%s/", p->folder),
                                "127.0.0.1"};
    p->task(cx, rank_info, p->arg);
    herd_msg *last = herd_msg_new(cx, herd_error(cx) ? "failed" : "done");
    herd_msg_put(last, "why", herd_error(cx) ? herd_error(cx) : "");
    herd_msg_put_number(last, "status", herd_status(cx));
    herd_member_send(rank_info.member, last);
    for (;;)
        pause();
}

static void start_member(herd_ctx *cx, const plan *p, herd_coordinator *coordinator, int rank,
                         pid_t *pid) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        herd_fail(cx, "cannot start worker %d: %m", rank + 1);
        return;
    }
    herd_peer *peer = herd_coordinator_add(coordinator, ends[0]);
    peer->rank = rank;
    peer->owner = pid;
    if ((*pid = fork()) == 0)
        be_member(p, rank, ends[1]);
    if (*pid < 0)
        herd_fail(cx, "cannot start worker %d: %m", rank + 1);
    close(ends[1]);
}

/* Until all are done or one is not. False if they should try again with the fallback. */
static bool watch(herd_ctx *cx, const plan *p, herd_coordinator *coordinator) {
    for (int done = 0; done < p->group.size && !herd_error(cx);) {
        herd_event event = herd_coordinator_wait(coordinator, 60);
        const herd_msg *m = event.message;
        if (!event.from)
            continue;
        if (!m) {
            herd_fail(cx, "worker %d of %d (process %d) %s", event.from->rank + 1, p->group.size,
                      *(pid_t *)event.from->owner, event.silent ? "has frozen" : "has died");
        } else if (herd_msg_is(m, HERD_UNABLE)) {
            HERD_WARN("%s. Falling back to --averaging=%s.", herd_msg_text(m, "why"),
                      herd_transport_name(herd_transport_fallback(p->group.transport)));
            return false;
        } else if (herd_msg_is(m, "done")) {
            done++;
        } else {
            herd_fail(cx, "worker %d: %s", event.from->rank + 1, herd_msg_text(m, "why"));
            if (herd_msg_int(m, "status"))
                herd_set_status(cx, herd_msg_int(m, "status"));
        }
    }
    return true;
}

static bool attempt(herd_ctx *parent, const plan *p) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_coordinator *coordinator = herd_coordinator_new(cx, -1, p->group.patience);
    pid_t *pids = HERD_NEW(cx, pid_t, p->group.size);
    fflush(NULL);
    for (int rank = 0; rank < p->group.size && !herd_error(cx); rank++)
        start_member(cx, p, coordinator, rank, &pids[rank]);
    bool over = watch(cx, p, coordinator);
    for (int rank = 0; rank < p->group.size && pids[rank] > 0; rank++)
        kill(pids[rank], SIGKILL);
    for (int rank = 0; rank < p->group.size && pids[rank] > 0; rank++)
        waitpid(pids[rank], NULL, 0);
    herd_ctx_free(cx);
    return over;
}

void herd_local_run(herd_ctx *parent, herd_local_group group, herd_local_task *task, void *arg) {
    herd_ctx *cx = herd_ctx_new(parent);
    plan p = {group, claim_cards(cx, group), herd_temporary_folder(cx), task, arg};
    while (!herd_error(cx) && !attempt(cx, &p))
        p.group.transport = herd_transport_fallback(p.group.transport);
    herd_ctx_free(cx);
}

/* In memory that the members share with their parent. */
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
    *t = (trial){group.gpus, bytes, "", 0};
    herd_local_run(cx, group, run_trial, t);
    herd_local_trial result = {herd_strdup(cx, t->transport), t->seconds};
    munmap(t, sizeof *t);
    return result;
}
