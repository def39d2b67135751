#include "steps/train/lending.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "steps/report/timeline.h"
#include "steps/train/fair_share.h"

#define SURVEY_PERIOD 0.2 /* Seconds. */
/* Multiples of the patience. A script's next job comes soon after its last, and every change of the
 * workers costs a start of CUDA, so cards are taken back only after a pause. */
#define TAKE_BACK_PAUSE 0.25
#define TURN 6.0 /* For how long a card that cannot be split stays with one run. */
enum { UNLIMITED = INT_MAX };

struct herd_lender {
    herd_ctx *cx;
    herd_launcher *launcher;
    const char *machines;
    double patience;
    bool enabled;
    herd_sharing_run run;

    herd_ctx *survey_cx; /* Of the survey that is under way, or NULL. */
    herd_ctx *attempt;   /* Inside it, so that a survey's failure is not the run's. */
    herd_channel *channel;
    herd_cluster_status status;
    double asked_at;

    int limit;
    double limit_due_at; /* When the limit was last no lower than the fair share. */
    int workers;         /* As of the last survey. */
    double gained_at;    /* When their number last rose. */
    double yields_until; /* Until then, a card that is left over goes to other users. */
    herd_ints order;     /* Slots, as of the last survey. */
};

herd_lender *herd_lender_new(herd_ctx *cx, const herd_train_options *opt, herd_capacity capacity,
                             herd_launcher *launcher) {
    herd_lender *l = HERD_NEW(cx, herd_lender, 1);
    char *cwd = herd_alloc(cx, PATH_MAX, 1);
    *l = (herd_lender){.cx = cx,
                       .launcher = launcher,
                       .patience = opt->patience,
                       .run = {.cwd = cwd,
                               .dir = opt->dir,
                               .gpus = capacity.gpus,
                               .wanted = herd_launcher_wanted(launcher)},
                       .limit = UNLIMITED};
    l->enabled = !opt->keep_gpus && !opt->share_gpus && getcwd(cwd, PATH_MAX) &&
                 herd_cmd_is_runner(cx, opt->cmd, &l->machines);
    return l;
}

/* The limit falls only for a job that waits. Once none does, the run must have a worker, since the
 * job that is left may be the very script that started it. */
static int wanted_limit(const herd_lender *l, herd_fair_share fair) {
    if (fair.others_wait)
        return fair.share;
    return fair.others_present ? HERD_MAX(HERD_MAX(fair.share, 1), l->limit) : UNLIMITED;
}

static void set_limit(herd_lender *l, int limit, int total) {
    int all = HERD_MIN(l->run.wanted, total), before = HERD_MIN(l->limit, all);
    const char *what = l->run.gpus ? "GPUs" : "cores";
    if (HERD_MIN(limit, all) != before && limit < all)
        printf("Sharing with other jobs: this run keeps %d of the %d %s\n", limit, total, what);
    else if (HERD_MIN(limit, all) != before)
        printf("Taking the %s back as they become free\n", what);
    fflush(stdout);
    l->limit = limit;
}

/* Users' runs cannot see each other, so they cannot agree on whose turn it is. Each claims a card
 * that is left over, except that one which has held it for a turn leaves it for half a turn. */
static herd_fair_share share_in_turn(herd_lender *l, herd_ctx *cx, double now) {
    double turn = TURN * l->patience;
    int workers = herd_launcher_count_workers(l->launcher);
    if (workers > l->workers)
        l->gained_at = now;
    l->workers = workers;
    l->run.turn = (long)(herd_wall_clock() / turn);
    l->run.users_first = true;
    if (workers > herd_fair_share_of(cx, &l->status, l->run).share && now > l->gained_at + turn)
        l->yields_until = now + turn / 2;
    l->run.users_first = now < l->yields_until;
    return herd_fair_share_of(cx, &l->status, l->run);
}

static void decide(herd_lender *l, herd_ctx *cx) {
    double now = herd_now();
    herd_fair_share fair = share_in_turn(l, cx, now);
    int limit = wanted_limit(l, fair);
    if (limit <= l->limit || now > l->limit_due_at + TAKE_BACK_PAUSE * l->patience) {
        set_limit(l, limit, fair.total);
        l->limit_due_at = now;
    }
    herd_launcher_limit(l->launcher, l->limit);
    herd_ints order = herd_slots_to_lend(cx, &l->status, l->run);
    l->order.n = 0;
    HERD_EACH (slot, order)
        *HERD_PUSH(l->cx, l->order) = *slot;
}

void herd_lender_poll(herd_lender *l) {
    if (!l->survey_cx) {
        if (!l->enabled || herd_now() < l->asked_at + SURVEY_PERIOD)
            return;
        l->asked_at = herd_now();
        l->survey_cx = herd_ctx_new(l->cx);
        l->status = (herd_cluster_status){0};
        l->attempt = herd_ctx_apart(l->survey_cx);
        l->channel = herd_cluster_status_ask(l->attempt, l->machines);
    }
    if (l->channel && !herd_cluster_status_collect(l->attempt, l->channel, &l->status))
        return;
    if (l->channel && !herd_error(l->attempt))
        decide(l, l->attempt);
    else if (!l->limit) /* The run has no call through which herd stop could reach it. */
        herd_launcher_cancel(l->launcher);
    herd_ctx_free(l->survey_cx);
    l->survey_cx = NULL;
}

herd_ints herd_lender_surplus(const herd_lender *l, herd_ctx *cx) {
    herd_ints slots = {0};
    int surplus = herd_launcher_count_workers(l->launcher) - l->limit;
    HERD_EACH (slot, l->order)
        if (slots.n < surplus && herd_launcher_has_worker(l->launcher, *slot))
            *HERD_PUSH(cx, slots) = *slot;
    return slots;
}
