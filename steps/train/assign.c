#include "steps/train/assign.h"

#include <math.h>
#include <string.h>

/* Speeds that differ by less than this are taken for noise. */
#define SLACK 1.2

typedef struct {
    const herd_worker_speed *speeds;
    const int *archives;
    int workers, jobs;
    int *loads, *worker_of; /* The worker of a job is -1 until it has one. */
    bool *closed;           /* The worker has no further job whose archive it holds. */
    bool *visited;          /* By the present search of find_job. */
} table;

void herd_host_cache_add(herd_host_cache *host_cache, int archive) {
    host_cache->held += !host_cache->holds[archive];
    host_cache->holds[archive] = true;
}

static double next_finish(const table *t, int worker) {
    return (t->loads[worker] + 1) * t->speeds[worker].seconds;
}

/* Of the workers that are not closed, the one that would finish one more job soonest; or -1. */
static int soonest(const table *t) {
    int best = -1;
    for (int w = 0; w < t->workers; w++)
        if (!t->closed[w] && (best < 0 || next_finish(t, w) < next_finish(t, best)))
            best = w;
    return best;
}

/* When the last job would end if archives did not matter. */
static double shortest_end(table *t) {
    double end = 0;
    for (int job = 0; job < t->jobs; job++) {
        int w = soonest(t);
        end = next_finish(t, w);
        t->loads[w]++;
    }
    memset(t->loads, 0, t->workers * sizeof *t->loads);
    return end;
}

double herd_whole_jobs_end(herd_ctx *cx, const herd_worker_speed *speeds, int workers, int jobs) {
    return shortest_end(&(table){.speeds = speeds,
                                 .workers = workers,
                                 .jobs = jobs,
                                 .loads = HERD_NEW(cx, int, workers),
                                 .closed = HERD_NEW(cx, bool, workers)});
}

/* Gives the worker a job whose archive it has cached. It may take one from another worker that can
 * be given a different one: an augmenting path, as in bipartite matching. */
static bool find_job(table *t, int worker) {
    t->visited[worker] = true;
    for (int taken = 0; taken < 2; taken++)
        for (int job = 0; job < t->jobs; job++) {
            int other = t->worker_of[job];
            if (t->speeds[worker].host_cache->holds[t->archives[job]] &&
                (other < 0 || (taken && !t->visited[other] && find_job(t, other)))) {
                t->worker_of[job] = worker;
                return true;
            }
        }
    return false;
}

/* Gives as many jobs as can finish by `end` to workers that have their archives. */
static void assign_cached(table *t, double end) {
    for (int w; (w = soonest(t)) >= 0 && next_finish(t, w) <= end;) {
        memset(t->visited, 0, t->workers * sizeof *t->visited);
        if (find_job(t, w))
            t->loads[w]++;
        else
            t->closed[w] = true;
    }
    memset(t->closed, 0, t->workers * sizeof *t->closed);
}

/* The archives that a worker's PC holds, for each job a second that it can do. */
static double cache_load(const table *t, int worker) {
    double speed = 0;
    for (int w = 0; w < t->workers; w++)
        speed +=
            t->speeds[w].host_cache == t->speeds[worker].host_cache ? 1 / t->speeds[w].seconds : 0;
    return (t->speeds[worker].host_cache->held + 1) / speed;
}

/* Of the workers that can finish the job by `end`, picks the one with the least cache_load. */
static void assign_uncached(table *t, int job, double end) {
    int best = soonest(t);
    for (int w = 0; w < t->workers; w++)
        if (next_finish(t, w) <= end && cache_load(t, w) < cache_load(t, best))
            best = w;
    t->worker_of[job] = best;
    t->loads[best]++;
    herd_host_cache_add(t->speeds[best].host_cache, t->archives[job]);
}

int *herd_assign_jobs(herd_ctx *cx, const herd_worker_speed *speeds, int workers,
                      const int *archives, int jobs, double fetch) {
    table t = {.speeds = speeds,
               .archives = archives,
               .workers = workers,
               .jobs = jobs,
               .loads = HERD_NEW(cx, int, workers),
               .worker_of = HERD_NEW(cx, int, jobs),
               .closed = HERD_NEW(cx, bool, workers),
               .visited = HERD_NEW(cx, bool, workers)};
    for (int job = 0; job < jobs; job++)
        t.worker_of[job] = -1;
    double end = SLACK * shortest_end(&t);
    assign_cached(&t, end + fetch);
    for (int job = 0; job < jobs; job++)
        if (t.worker_of[job] < 0)
            assign_uncached(&t, job, end);
    return t.worker_of;
}
