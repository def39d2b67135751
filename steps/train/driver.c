#include "steps/train/driver.h"

#include <stdio.h>

#include "steps/config/egs_dir.h"
#include "steps/train/exchange.h"
#include "steps/train/finalize.h"
#include "steps/train/job_plan.h"
#include "steps/train/progress.h"

/* A job whose objective is worse than the best by more than this is left out of the average. */
#define FARTHEST_BEHIND 1.0
#define SHORT_ITERATION 10.0 /* Seconds. */

typedef struct {
    herd_ctx *cx;
    const herd_schedule *schedule;
    herd_state *state;
    herd_worker_pool *pool;
    herd_coordinator *coordinator; /* The pool's. */
    herd_progress *progress;
    herd_job_planner planner;
    herd_exchange exchange;
    int checkpoint_before; /* The stage of the checkpoint before the newest. */
    herd_ints unrecorded;  /* The stages of checkpoints that herd.run does not know of yet. */
    bool short_iterations;
    int unreported;   /* An iteration that has ended but is not yet reported, or -1. */
    double objective; /* Of that iteration. */
    int workers;      /* Likewise. */
} driver;

typedef struct {
    double objective;
    const char *divergence; /* How the job diverged, or "". */
} outcome;

/* Records the new checkpoints, and for each removes the last but two unless its model is wanted. */
static void record_checkpoints(driver *d) {
    HERD_EACH (stage, d->unrecorded) {
        int old = d->checkpoint_before;
        d->checkpoint_before = d->state->next;
        herd_state_advance(d->state, *stage);
        if (old >= 0 && !herd_schedule_keeps_model(d->schedule, old) && !herd_error(d->cx))
            herd_remove_checkpoint(d->cx, d->schedule->options, old);
    }
    d->unrecorded.n = 0;
}

/* Recording waits for the share. Where that could hold an average up, it is left until the workers
 * have just been given their next jobs. */
static void on_saved(void *arg, int stage) {
    driver *d = arg;
    *HERD_PUSH(d->cx, d->unrecorded) = stage;
    if (!d->short_iterations)
        record_checkpoints(d);
}

/* The timeline and the standard output may be on the share, so this too waits until the workers
 * have their next orders. */
static void report_iteration(driver *d) {
    if (d->unreported >= 0)
        herd_progress_end_iteration(d->progress, d->unreported, d->objective, d->workers);
    d->unreported = -1;
}

/* Adds a finished part of a job to the timeline. */
static void note_job(driver *d, int iteration, herd_worker *w, const herd_msg *m) {
    static const char *const fields[] = {
        [HERD_STARTING] = "startup", [HERD_READING] = "input", [HERD_COMPUTING] = "compute"};
    double frames = herd_msg_number(m, "frames"), at = herd_wall_clock();
    for (int a = HERD_COMPUTING; a >= HERD_STARTING; a--) {
        double seconds = herd_msg_number(m, fields[a]);
        herd_progress_note(d->progress,
                           (herd_interval){.worker = w->name,
                                           .iteration = iteration,
                                           .activity = a,
                                           .start = at -= seconds,
                                           .seconds = seconds,
                                           .frames = a == HERD_COMPUTING ? frames : 0});
    }
}

/* Has the workers run an iteration's jobs. Returns their outcomes, or NULL if the group ends. */
static outcome *train(driver *d, herd_ctx *cx, int iteration, herd_job_plan plan,
                      herd_job_plan ahead) {
    int parts = 0;
    for (int rank = 0; rank < d->coordinator->group.n; rank++) {
        herd_msg *m = herd_msg_new(cx, "train");
        herd_msg_put_number(m, "iteration", iteration);
        parts += herd_put_parts(m, "", plan, rank);
        herd_put_parts(m, "next-", ahead, rank);
        herd_coordinator_send(d->coordinator, rank, m);
    }
    report_iteration(d);
    record_checkpoints(d);
    outcome *outcomes = HERD_NEW(cx, outcome, plan.n);
    for (int count = 0, rank; count < parts; count++) {
        const herd_msg *m = herd_worker_pool_await(d->pool, "trained", &rank);
        if (!m)
            return NULL;
        unsigned job = HERD_MIN((unsigned)herd_msg_int(m, "job") - 1, (unsigned)plan.n - 1);
        if (rank == plan.v[job].last)
            outcomes[job] = (outcome){herd_msg_number(m, "objective"),
                                      herd_strdup(cx, herd_msg_text(m, "divergence"))};
        note_job(d, iteration, d->coordinator->group.v[rank], m);
        herd_job_planner_note(&d->planner, iteration, plan, rank, m);
    }
    return outcomes;
}

/* Gives rank 0 an order, and waits for the answer. */
static bool ask_rank_0(driver *d, const char *order, const char *answer) {
    int rank;
    herd_coordinator_send(d->coordinator, 0, &(herd_msg){.type = order});
    return herd_worker_pool_await(d->pool, answer, &rank) != NULL;
}

/* Waits until every model and log is written. */
static void drain(driver *d) {
    for (int rank = 0; rank < d->coordinator->group.n; rank++)
        herd_coordinator_send(d->coordinator, rank, &(herd_msg){.type = "drain"});
    report_iteration(d);
    for (int count = 0, rank; count < d->coordinator->group.n; count++)
        herd_worker_pool_await(d->pool, "drained", &rank);
    record_checkpoints(d);
}

/* Puts the jobs that go into the average in `order`, and returns their mean objective. */
static double select_jobs(driver *d, int iteration, herd_job_plan plan, const outcome *outcomes,
                          herd_msg *order) {
    const herd_train_options *opt = d->schedule->options;
    const outcome *best = NULL;
    for (const outcome *o = outcomes; o < outcomes + plan.n; o++)
        if (!*o->divergence && (!best || o->objective > best->objective))
            best = o;
    if (!best) {
        drain(d);
        herd_fail(d->cx, "every job of iteration %d diverged: %s. The last good model is %s",
                  iteration, outcomes->divergence, herd_model_path(order->cx, opt, iteration));
        return 0;
    }
    double sum = 0, count = 0;
    for (int job = 1; job <= plan.n; job++) {
        const outcome *o = &outcomes[job - 1];
        const char *why = o->divergence;
        if (!*why && best->objective - o->objective > FARTHEST_BEHIND)
            why = herd_format(order->cx, "its objective is %g, and the best %g", o->objective,
                              best->objective);
        if (*why)
            HERD_WARN("Job %d of iteration %d, on archive %d, is left out: %s.", job, iteration,
                      herd_job_archive(d->schedule, iteration, job), why);
        if (*why || (iteration == 0 && o != best))
            continue;
        herd_msg_put_number(order, "job", job);
        herd_msg_put_number(order, "rank", plan.v[job - 1].last);
        sum += o->objective;
        count++;
    }
    return sum / count;
}

/* `training` is the seconds that the iteration's jobs took. */
static bool average(driver *d, int iteration, herd_msg *order, double training) {
    double longest = 0;
    herd_msg_put_number(
        order, "bf16",
        herd_exchange_choose(&d->exchange, d->schedule->options, d->coordinator->group));
    for (int rank = 0; rank < d->coordinator->group.n; rank++)
        herd_coordinator_send(d->coordinator, rank, order);
    for (int count = 0, rank; count < d->coordinator->group.n; count++) {
        const herd_msg *m = herd_worker_pool_await(d->pool, "averaged", &rank);
        if (!m)
            return false;
        const char *name = d->coordinator->group.v[rank]->name;
        double stalled = herd_msg_number(m, "stalled"), seconds = herd_msg_number(m, "seconds");
        double end = herd_wall_clock() - stalled;
        longest = fmax(longest, seconds);
        herd_progress_note(d->progress, (herd_interval){.worker = name,
                                                        .iteration = iteration,
                                                        .activity = HERD_AVERAGING,
                                                        .start = end - seconds,
                                                        .seconds = seconds});
        if (rank == 0)
            herd_progress_note(d->progress, (herd_interval){.worker = name,
                                                            .iteration = iteration,
                                                            .activity = HERD_SAVING,
                                                            .start = end,
                                                            .seconds = stalled});
    }
    herd_exchange_note(&d->exchange, training, longest);
    d->short_iterations = training < SHORT_ITERATION;
    return true;
}

/* Runs the iterations before `end`, unless the group ends or a newcomer joins first. Each
 * iteration's jobs are assigned during the one before, so that workers can fetch their archives. */
static void run_iterations(driver *d, int end) {
    herd_ctx *cx = herd_ctx_new(d->cx);
    herd_job_plan plan = herd_plan_jobs(cx, &d->planner, d->state->next);
    for (int i = d->state->next; i < end; i++) {
        herd_ctx *later = herd_ctx_new(d->cx);
        herd_job_plan ahead = herd_plan_jobs(later, &d->planner, i + 1);
        double began = herd_now();
        const outcome *outcomes = train(d, cx, i, plan, ahead);
        herd_msg *order = herd_msg_new(cx, "average");
        herd_msg_put_number(order, "iteration", i);
        d->objective = outcomes ? select_jobs(d, i, plan, outcomes, order) : 0;
        bool going = outcomes && !herd_error(cx) && average(d, i, order, herd_now() - began);
        d->unreported = going ? i : -1;
        d->workers = d->coordinator->group.n;
        herd_ctx_free(cx);
        cx = later;
        plan = ahead;
        if (!going || herd_worker_pool_should_regroup(d->pool))
            break;
    }
    herd_ctx_free(cx);
    drain(d);
}

/* The sums are added in the order of the jobs, so that the workers make no difference. */
static void estimate_priors(driver *d, herd_ctx *cx) {
    const herd_train_options *opt = d->schedule->options;
    herd_ints archives = {0};
    for (int job = 1; job <= opt->prior_jobs; job++)
        *HERD_PUSH(cx, archives) = herd_prior_archive(opt, job);
    herd_ints ranks = {herd_plan_whole_jobs(cx, &d->planner, archives), archives.n, archives.n};
    for (int rank = 0; rank < d->coordinator->group.n; rank++) {
        herd_msg *m = herd_msg_new(cx, "sum");
        for (int job = 1; job <= ranks.n; job++)
            if (ranks.v[job - 1] == rank)
                herd_msg_put_number(m, "job", job);
        herd_coordinator_send(d->coordinator, rank, m);
    }
    herd_strings *sums = HERD_NEW(cx, herd_strings, ranks.n);
    for (int count = 0, rank; count < ranks.n; count++) {
        const herd_msg *m = herd_worker_pool_await(d->pool, "summed", &rank);
        if (!m)
            return;
        sums[HERD_MIN((unsigned)herd_msg_int(m, "job") - 1, (unsigned)ranks.n - 1)] =
            herd_split(cx, herd_msg_text(m, "sums"), " ");
    }
    herd_vec total = herd_vec_new(cx, sums->n);
    for (const herd_strings *job = sums; job < sums + ranks.n; job++)
        for (int pdf = 0; pdf < HERD_MIN(job->n, total.n); pdf++) {
            float sum = 0;
            herd_parse_float(job->v[pdf], &sum);
            total.v[pdf] += sum;
        }
    herd_write_priors(cx, d->schedule, total);
    herd_state_advance(d->state, d->state->next + 1);
}

static void finalize(driver *d) {
    int count = d->schedule->iterations.n;
    if (d->state->next == count) {
        if (d->schedule->options->combine && d->schedule->to_combine.n > 1)
            printf("Combining the last %d models\n", d->schedule->to_combine.n);
        if (!ask_rank_0(d, "combine", "combined"))
            return;
        herd_state_advance(d->state, count + 1);
    }
    if (!herd_has_priors(d->schedule->options)) {
        herd_state_advance(d->state, count + 2);
        return;
    }
    printf("Estimating the priors\n");
    herd_ctx *cx = herd_ctx_new(d->cx);
    estimate_priors(d, cx);
    herd_ctx_free(cx);
}

void herd_run_driver(herd_ctx *cx, const herd_schedule *schedule, herd_state *state,
                     herd_launcher *launcher, herd_capacity capacity) {
    const herd_train_options *opt = schedule->options;
    driver d = {.cx = cx,
                .schedule = schedule,
                .state = state,
                .checkpoint_before = state->next - 1,
                .unreported = -1,
                .progress = herd_progress_new(cx, schedule, state->next > 0)};
    d.pool = herd_worker_pool_new(cx, opt, launcher, capacity, on_saved, &d);
    d.coordinator = d.pool->coordinator;
    d.planner = herd_job_planner_new(cx, schedule, &d.coordinator->group);
    int count = schedule->iterations.n;
    bool exits = opt->exit_stage >= 0 && opt->exit_stage < count;
    while (state->next < (exits ? opt->exit_stage : count + 2) && !herd_error(cx)) {
        if (!d.coordinator->group.n || herd_worker_pool_should_regroup(d.pool))
            herd_worker_pool_form_group(d.pool, state->next);
        if (!d.coordinator->group.n || herd_error(cx))
            continue;
        if (state->next < count)
            run_iterations(&d, exits ? opt->exit_stage : count);
        else
            finalize(&d);
    }
}
