#include "steps/train/fair_share.h"

#include <stdlib.h>
#include <string.h>

#define WORKER_LOG "/log/worker."

typedef struct {
    const char *name; /* Of a run. */
    int demand;
    int bundle; /* It cannot use fewer cards than this. */
    int dealt;
} party;

typedef HERD_LIST(party) parties;

/* The run whose worker the job is, or NULL. */
static const char *run_of(herd_ctx *cx, const herd_cluster_status_job *job) {
    const char *end = strstr(job->log, WORKER_LOG);
    return end ? herd_format(cx, "%s %.*s", job->dir, (int)(end - job->log), job->log) : NULL;
}

static const char *name_of(herd_ctx *cx, herd_sharing_run run) {
    return herd_format(cx, "%s %s", run.cwd, run.dir);
}

static bool belongs_to(herd_ctx *cx, const herd_cluster_status_job *job, herd_sharing_run run) {
    const char *name = run_of(cx, job);
    return name && !strcmp(name, name_of(cx, run));
}

/* Whether the job is on, or may come to, one of this run's PCs. */
static bool is_near(const herd_cluster_status *s, const herd_cluster_status_job *job) {
    HERD_EACH (pc, s->pcs)
        if (pc->listed && pc->up && (!*job->pc || !strcmp(pc->name, job->pc)))
            return true;
    return false;
}

/* The cards or cores that each of another's jobs would take from this run. */
static int claim_of(herd_ctx *cx, const herd_cluster_status *s, const herd_cluster_status_job *job,
                    herd_sharing_run run) {
    if (belongs_to(cx, job, run) || !is_near(s, job) || (job->count && !job->waits_for_room))
        return 0;
    return run.gpus ? job->gpus : job->gpus ? 0 : job->threads;
}

static party *party_named(herd_ctx *cx, parties *runs, const char *name) {
    HERD_EACH (p, *runs)
        if (!strcmp(p->name, name))
            return p;
    party *added = HERD_PUSH(cx, *runs);
    added->name = name;
    return added;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const party *)a)->name, ((const party *)b)->name);
}

/* Counts what there is to deal, and returns the other users' party. Cards that other programs use
 * count only where another user's runner waits, for then they are probably that user's. */
static party survey_pcs(const herd_cluster_status *s, bool gpus, int *total) {
    party others = {0};
    HERD_EACH (pc, s->pcs) {
        if (!pc->listed || !pc->up)
            continue;
        *total += gpus ? 0 : pc->cores;
        for (int i = 0; gpus && i < pc->cards.n; i++) {
            bool busy = !strcmp(pc->cards.v[i].state, "busy");
            *total += !busy || pc->others_wait;
            others.demand += pc->others_wait;
        }
    }
    return others;
}

static void deal(parties order, int left) {
    for (bool any = true; any;) {
        any = false;
        HERD_EACH (p, order) {
            int count = HERD_MIN(HERD_MIN(p->dealt < p->bundle ? p->bundle : 1, left),
                                 p->demand - p->dealt);
            p->dealt += count;
            left -= count;
            any |= count > 0;
        }
    }
}

herd_fair_share herd_fair_share_of(herd_ctx *cx, const herd_cluster_status *s,
                                   herd_sharing_run run) {
    herd_fair_share fair = {0};
    party users = survey_pcs(s, run.gpus, &fair.total), jobs = {0};
    parties runs = {0}, order = {0};
    const char *own = name_of(cx, run);
    party_named(cx, &runs, own)->demand = run.wanted;
    fair.others_wait = fair.others_present = users.demand > 0;
    for (int i = 0; i < s->running.n + s->waiting.n; i++) {
        bool waits = i >= s->running.n;
        const herd_cluster_status_job *job =
            waits ? &s->waiting.v[i - s->running.n] : &s->running.v[i];
        int claim = HERD_MIN(claim_of(cx, s, job, run), fair.total);
        if (!claim)
            continue;
        const char *name = run_of(cx, job);
        party *p = name ? party_named(cx, &runs, name) : &jobs;
        p->demand += claim * HERD_MIN(waits ? job->count : 1, fair.total);
        p->bundle = HERD_MAX(p->bundle, claim);
        fair.others_wait |= waits;
        fair.others_present = true;
    }
    qsort(runs.v, runs.n, sizeof *runs.v, by_name);
    *HERD_PUSH(cx, order) = jobs;
    *HERD_PUSH(cx, order) = run.users_first ? users : (party){0};
    for (int i = 0; i < runs.n; i++)
        *HERD_PUSH(cx, order) = runs.v[(i + run.turn) % runs.n];
    *HERD_PUSH(cx, order) = run.users_first ? (party){0} : users;
    deal(order, fair.total);
    HERD_EACH (p, order)
        if (p->name == own)
            fair.share = p->dealt;
    return fair;
}

/* 2 if a waiting job can use only this PC, 1 if another user waits for it, and otherwise 0. */
static int demand_for(herd_ctx *cx, const herd_cluster_status *s, const herd_cluster_status_pc *pc,
                      herd_sharing_run run) {
    HERD_EACH (job, s->waiting)
        if (!strcmp(job->pc, pc->name) && claim_of(cx, s, job, run))
            return 2;
    return pc->others_wait;
}

/* Whole PCs go first, from the end of the list. That suits jobs that need two cards, and leaves the
 * run with fewer links to cross. */
herd_ints herd_slots_to_lend(herd_ctx *cx, const herd_cluster_status *s, herd_sharing_run run) {
    herd_ints slots = {0};
    for (int demand = 2; demand >= 0; demand--)
        for (int i = s->pcs.n - 1; i >= 0; i--) {
            if (demand_for(cx, s, &s->pcs.v[i], run) != demand)
                continue;
            HERD_EACH (job, s->running)
                if (!strcmp(job->pc, s->pcs.v[i].name) && belongs_to(cx, job, run))
                    *HERD_PUSH(cx, slots) =
                        (int)strtol(strstr(job->log, WORKER_LOG) + strlen(WORKER_LOG), NULL, 10);
        }
    return slots;
}
