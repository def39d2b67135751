#include "steps/train/driver.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"
#include "steps/config/egs_dir.h"
#include "steps/train/finalize.h"
#include "steps/train/progress.h"
#include "steps/train/worker_pool.h"

/* A job whose objective is worse than the best by more than this is left out of the average. */
#define FARTHEST_BEHIND 1.0

typedef struct {
    herd_ctx *cx;
    const herd_schedule *schedule;
    herd_state *state;
    herd_worker_pool *pool;
    herd_coordinator *coordinator; /* The pool's. */
    herd_progress *progress;
    double job_frames, archive_bytes;
} driver;

typedef struct {
    double objective;
    const char *divergence; /* How the job diverged, or "". */
} outcome;

/* Records a checkpoint, and removes the model two before it unless that is needed. */
static void on_saved(void *arg, int stage) {
    driver *d = arg;
    const herd_train_options *opt = d->schedule->options;
    herd_state_advance(d->state, stage);
    int old = stage - 2;
    bool needed = !opt->cleanup || old < 0 || old % opt->preserve_interval == 0;
    HERD_EACH (combined, d->schedule->to_combine)
        needed |= *combined == old;
    herd_ctx *cx = herd_ctx_new(d->cx);
    if (!needed && !herd_error(cx))
        herd_remove_file(herd_model_path(cx, opt, old));
    herd_ctx_free(cx);
}

/* Gives the rank for each of some jobs. `rereads` is how often each archive is still to be read. */
static int *assign(driver *d, herd_ctx *cx, herd_ints archives, double rereads) {
    int size = d->coordinator->group.n;
    herd_worker_speed *speeds = HERD_NEW(cx, herd_worker_speed, size);
    double fastest = INFINITY, fetch = 0;
    HERD_EACH (w, d->coordinator->group) {
        const herd_worker_stats *stats = (*w)->data;
        fastest = stats->seconds_per_frame > 0 ? fmin(fastest, stats->seconds_per_frame) : fastest;
        fetch = (*w)->remote ? d->archive_bytes / HERD_LINK_SPEED / fmax(rereads, 1) : fetch;
    }
    for (int rank = 0; rank < size; rank++) {
        const herd_worker_stats *w = d->coordinator->group.v[rank]->data;
        double pace = w->seconds_per_frame > 0 ? w->seconds_per_frame : fastest;
        speeds[rank] =
            (herd_worker_speed){w->host_cache, isfinite(pace) ? pace * d->job_frames : 1};
    }
    return herd_assign_jobs(cx, speeds, size, archives.v, archives.n,
                            isfinite(fastest) ? fetch : 0);
}

/* Gives the rank for each job of an iteration, or an empty list after the last iteration. */
static herd_ints assign_iteration(driver *d, herd_ctx *cx, int iteration) {
    const herd_schedule *s = d->schedule;
    herd_ints archives = {0};
    if (iteration >= s->iterations.n)
        return archives;
    for (int job = 1; job <= s->iterations.v[iteration].jobs; job++)
        *HERD_PUSH(cx, archives) = herd_job_archive(s, iteration, job);
    double rereads = (double)(s->planned - s->iterations.v[iteration].done) / s->options->archives;
    return (herd_ints){assign(d, cx, archives, rereads), archives.n, archives.n};
}

static void put_jobs(herd_msg *m, const char *key, herd_ints ranks, int rank) {
    for (int job = 1; job <= ranks.n; job++)
        if (ranks.v[job - 1] == rank)
            herd_msg_put_number(m, key, job);
}

/* Adds a finished job to the timeline and to its worker's measured speed. */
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
    if (!(frames > 0))
        return;
    /* Planning slows a worker's first job, so a faster pace replaces the old one outright. */
    herd_worker_stats *stats = w->data;
    double pace = herd_msg_number(m, "compute") / frames, old = stats->seconds_per_frame;
    stats->seconds_per_frame = old > 0 ? fmin(pace, (pace + old) / 2) : pace;
    d->job_frames = frames;
}

/* Has the workers run an iteration's jobs. Returns each job's outcome, or NULL if the group ends.
 */
static outcome *train(driver *d, herd_ctx *cx, int iteration, herd_ints ranks, herd_ints ahead) {
    for (int rank = 0; rank < d->coordinator->group.n; rank++) {
        herd_msg *m = herd_msg_new(cx, "train");
        herd_msg_put_number(m, "iteration", iteration);
        put_jobs(m, "job", ranks, rank);
        put_jobs(m, "ahead", ahead, rank);
        herd_coordinator_send(d->coordinator, rank, m);
    }
    outcome *outcomes = HERD_NEW(cx, outcome, ranks.n);
    for (int count = 0, rank; count < ranks.n; count++) {
        const herd_msg *m = herd_worker_pool_await(d->pool, "trained", &rank);
        if (!m)
            return NULL;
        outcomes[HERD_MIN((unsigned)herd_msg_int(m, "job") - 1, (unsigned)ranks.n - 1)] = (outcome){
            herd_msg_number(m, "objective"), herd_strdup(cx, herd_msg_text(m, "divergence"))};
        note_job(d, iteration, d->coordinator->group.v[rank], m);
    }
    return outcomes;
}

/* Gives rank 0 an order, and waits for the answer. */
static bool ask_rank_0(driver *d, const char *order, const char *answer) {
    int rank;
    herd_coordinator_send(d->coordinator, 0, &(herd_msg){.type = order});
    return herd_worker_pool_await(d->pool, answer, &rank) != NULL;
}

/* Puts the jobs that go into the average in `order`, and returns their mean objective. */
static double select_jobs(driver *d, int iteration, herd_ints ranks, const outcome *outcomes,
                          herd_msg *order) {
    const herd_train_options *opt = d->schedule->options;
    const outcome *best = NULL;
    for (const outcome *o = outcomes; o < outcomes + ranks.n; o++)
        if (!*o->divergence && (!best || o->objective > best->objective))
            best = o;
    if (!best) {
        ask_rank_0(d, "drain", "drained");
        herd_fail(d->cx, "every job of iteration %d diverged: %s. The last good model is %s",
                  iteration, outcomes->divergence, herd_model_path(order->cx, opt, iteration));
        return 0;
    }
    double sum = 0, count = 0;
    for (int job = 1; job <= ranks.n; job++) {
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
        herd_msg_put_number(order, "rank", ranks.v[job - 1]);
        sum += o->objective;
        count++;
    }
    return sum / count;
}

static bool average(driver *d, int iteration, const herd_msg *order) {
    for (int rank = 0; rank < d->coordinator->group.n; rank++)
        herd_coordinator_send(d->coordinator, rank, order);
    for (int count = 0, rank; count < d->coordinator->group.n; count++) {
        const herd_msg *m = herd_worker_pool_await(d->pool, "averaged", &rank);
        if (!m)
            return false;
        const char *name = d->coordinator->group.v[rank]->name;
        double stalled = herd_msg_number(m, "stalled"), seconds = herd_msg_number(m, "seconds");
        double end = herd_wall_clock() - stalled;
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
    return true;
}

/* Runs the iterations before `end`, unless the group ends or a newcomer joins first. Each
 * iteration's jobs are assigned during the one before, so that workers can fetch their archives. */
static void run_iterations(driver *d, int end) {
    herd_ctx *cx = herd_ctx_new(d->cx);
    herd_ints ranks = assign_iteration(d, cx, d->state->next);
    for (int i = d->state->next; i < end; i++) {
        herd_ctx *later = herd_ctx_new(d->cx);
        herd_ints ahead = assign_iteration(d, later, i + 1);
        const outcome *outcomes = train(d, cx, i, ranks, ahead);
        herd_msg *order = herd_msg_new(cx, "average");
        herd_msg_put_number(order, "iteration", i);
        double objective = outcomes ? select_jobs(d, i, ranks, outcomes, order) : 0;
        bool going = outcomes && !herd_error(cx) && average(d, i, order);
        if (going)
            herd_progress_end_iteration(d->progress, i, objective, d->coordinator->group.n);
        herd_ctx_free(cx);
        cx = later;
        ranks = ahead;
        if (!going || herd_coordinator_should_regroup(d->coordinator))
            break;
    }
    herd_ctx_free(cx);
    ask_rank_0(d, "drain", "drained");
}

/* The sums are added in the order of the jobs, so that the workers make no difference. */
static void estimate_priors(driver *d, herd_ctx *cx) {
    const herd_train_options *opt = d->schedule->options;
    herd_ints archives = {0};
    for (int job = 1; job <= opt->prior_jobs; job++)
        *HERD_PUSH(cx, archives) = herd_prior_archive(opt, job);
    herd_ints ranks = {assign(d, cx, archives, 1), archives.n, archives.n};
    for (int rank = 0; rank < d->coordinator->group.n; rank++) {
        herd_msg *m = herd_msg_new(cx, "sum");
        put_jobs(m, "job", ranks, rank);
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
                     herd_launcher *launcher, int expected) {
    const herd_train_options *opt = schedule->options;
    driver d = {.cx = cx,
                .schedule = schedule,
                .state = state,
                .progress = herd_progress_new(cx, schedule, state->next > 0)};
    d.pool = herd_worker_pool_new(cx, opt, launcher, expected, on_saved, &d);
    d.coordinator = d.pool->coordinator;
    struct stat first;
    if (stat(herd_archive_path(cx, opt, "1"), &first) == 0)
        d.archive_bytes = (double)first.st_size;
    int count = schedule->iterations.n;
    bool exits = opt->exit_stage >= 0 && opt->exit_stage < count;
    while (state->next < (exits ? opt->exit_stage : count + 2) && !herd_error(cx)) {
        if (!d.coordinator->group.n || herd_coordinator_should_regroup(d.coordinator))
            herd_worker_pool_form_group(d.pool, state->next);
        if (!d.coordinator->group.n || herd_error(cx))
            continue;
        if (state->next < count)
            run_iterations(&d, exits ? opt->exit_stage : count);
        else
            finalize(&d);
    }
}
