#include "steps/report/utilization.h"

#include <math.h>
#include <string.h>

/* Less than this share of the time is not worth a user's attention. */
#define NOTABLE 0.25

const char *const herd_activity_names[HERD_ACTIVITIES] = {"start-up",  "input",      "compute",
                                                          "averaging", "checkpoint", "idle"};

typedef struct {
    const char *name;
    int first_iteration, last_iteration;
    bool averages; /* As each worker of `herd train` does in each iteration, with or without a job.
                    */
    double seconds[HERD_ACTIVITIES], frames;
} worker;

typedef HERD_LIST(worker) workers;

static workers sum_up(herd_ctx *cx, herd_intervals intervals) {
    workers all = {0};
    HERD_EACH (s, intervals) {
        int i = 0;
        while (i < all.n && strcmp(all.v[i].name, s->worker) != 0)
            i++;
        if (i == all.n)
            *HERD_PUSH(cx, all) = (worker){.name = s->worker, .first_iteration = s->iteration};
        worker *w = &all.v[i];
        w->first_iteration = HERD_MIN(w->first_iteration, s->iteration);
        w->last_iteration = HERD_MAX(w->last_iteration, s->iteration);
        w->averages |= s->activity == HERD_AVERAGING;
        w->seconds[s->activity] += s->seconds;
        w->frames += s->frames;
    }
    return all;
}

/* How long the worker belonged to the run. */
static double seconds_present(const worker *w, herd_intervals intervals) {
    double first = INFINITY, last = -INFINITY;
    HERD_EACH (s, intervals)
        if (!w->averages ||
            (s->iteration >= w->first_iteration && s->iteration <= w->last_iteration)) {
            first = fmin(first, s->start);
            last = fmax(last, s->start + s->seconds);
        }
    return last - first;
}

static double seconds_per_frame(const worker *w) {
    return w->frames > 0 ? w->seconds[HERD_COMPUTING] / w->frames : 0;
}

/* The slowest worker, if it is much slower than the others' mean. */
static const worker *find_slow_worker(workers all, double *ratio) {
    const worker *slowest = NULL;
    double sum = 0;
    int count = 0;
    HERD_EACH (w, all) {
        slowest = !slowest || seconds_per_frame(w) > seconds_per_frame(slowest) ? w : slowest;
        sum += seconds_per_frame(w);
        count += seconds_per_frame(w) > 0;
    }
    *ratio = count > 1
                 ? seconds_per_frame(slowest) * (count - 1) / (sum - seconds_per_frame(slowest))
                 : 1;
    return *ratio >= HERD_SLOW_WORKER ? slowest : NULL;
}

static const char *const remedies[HERD_ACTIVITIES] = {
    [HERD_STARTING] = "Jobs are too short for what it costs to start them. Use herd train, whose "
                      "workers stay alive, or make the archives larger.",
    [HERD_READING] = "The examples come too slowly. Give each GPU more cores, and the cache of "
                     "archives more room (HERD_CACHE_GB); herd doctor measures the disk and the "
                     "network.",
    [HERD_COMPUTING] = "That is as it should be. To go faster, add GPUs; "
                       "herd doctor tells whether a larger minibatch would help.",
    [HERD_AVERAGING] = "The network is too slow for the model's size. Make the archives larger, so "
                       "that averages are fewer, or use a faster link; herd doctor measures each.",
    [HERD_SAVING] = "Writing and scoring a model takes longer than an iteration. Make the archives "
                    "larger, or the diagnostic sets smaller.",
    [HERD_IDLING] = "Workers have no job to do. Make the number of jobs a multiple of that of the "
                    "workers, as --fit-jobs does for herd train; under Kaldi's drivers the time "
                    "between iterations is idle too.",
};

herd_bottleneck herd_find_bottleneck(herd_ctx *cx, herd_intervals intervals) {
    herd_bottleneck b = {"unknown", "No job has finished.", {0}};
    workers all = sum_up(cx, intervals);
    double present = 0, busy = 0, ratio;
    HERD_EACH (w, all)
        present += seconds_present(w, intervals);
    if (!(present > 0))
        return b;
    HERD_EACH (w, all)
        for (int a = 0; a < HERD_IDLING; a++) {
            b.shares[a] += w->seconds[a] / present;
            busy += w->seconds[a] / present;
        }
    b.shares[HERD_IDLING] = fmax(1 - busy, 0);
    herd_activity worst = HERD_COMPUTING;
    double most = NOTABLE;
    for (herd_activity a = 0; a < HERD_ACTIVITIES; a++)
        if (a != HERD_COMPUTING && b.shares[a] > most)
            most = b.shares[worst = a];
    const worker *slow = find_slow_worker(all, &ratio);
    if (slow && (worst == HERD_IDLING || worst == HERD_COMPUTING)) {
        b.cause = herd_format(cx, "slow worker %s", slow->name);
        b.advice =
            herd_format(cx,
                        "Worker %s takes %.1f times as long as the others for the same work. "
                        "See whether something else runs there, or leave it out.",
                        slow->name, ratio);
        return b;
    }
    b.cause = herd_activity_names[worst];
    b.advice = herd_format(cx, "%.0f%% of the workers' time is %s. %s", 100 * b.shares[worst],
                           b.cause, remedies[worst]);
    return b;
}

const char *herd_show_seconds(herd_ctx *cx, double seconds) {
    return seconds < 120    ? herd_format(cx, "%.*f s", seconds < 10, seconds)
           : seconds < 7200 ? herd_format(cx, "%.0f min", seconds / 60)
                            : herd_format(cx, "%.1f h", seconds / 3600);
}
