#include "steps/train/wrap_around.h"

#include <math.h>
#include <string.h>

#define SMALLEST_PART 0.04 /* Of a job. */
#define END_STEP 1.01      /* The ratio between the ends that are tried. */
#define LEAST_GAIN 1.03    /* Over whole jobs. */
/* A plan counts as this much longer for each hand-over, and twice that between PCs. */
#define PENALTY 0.003
enum { MOST_STARTS = 8 }; /* The workers that are tried as the first to be filled. */

typedef struct {
    const herd_worker_speed *speeds;
    int workers, jobs;
    herd_hand_over_costs costs;
    bool *filled;
    herd_job_route *routes; /* Not yet in the order of the jobs. */
} filling;

herd_hand_over_costs herd_estimate_hand_over(double bytes, double link_speed) {
    /* Bytes a second between a card and pageable memory, and through a socket inside a PC. */
    const double copy_speed = 4e9, loopback_speed = 1.5e9, latency = 0.002;
    return (herd_hand_over_costs){.pause = latency + bytes / copy_speed,
                                  .inside = latency + bytes / loopback_speed,
                                  .between = latency + bytes / link_speed};
}

static bool on_same_pc(const herd_worker_speed *speeds, int a, int b) {
    return speeds[a].host_cache == speeds[b].host_cache;
}

static double transfer(const herd_worker_speed *speeds, int a, int b, herd_hand_over_costs costs) {
    return on_same_pc(speeds, a, b) ? costs.inside : costs.between;
}

/* The largest part of a job that `last` can finish in its `spare` seconds, if `first` begins the
 * job at once and all of it is to be done by `end`. */
static double last_part(const filling *f, int first, int last, double spare, double end) {
    double before = f->speeds[first].seconds, after = f->speeds[last].seconds;
    double allowed = end - 2 * f->costs.pause - transfer(f->speeds, first, last, f->costs);
    double part = fmin((spare - f->costs.pause) / after, 1 - SMALLEST_PART);
    if (before < after)
        part = fmin(part, (allowed - before) / (after - before));
    else if ((1 - part) * before + part * after > allowed)
        return 0;
    return part >= SMALLEST_PART ? part : 0;
}

/* Chooses the worker to fill after `last`, or -1: the one that leaves it the largest part, then one
 * on its PC, and then the slowest, which is of least use for whole jobs. */
static int next_worker(const filling *f, int last, double spare, double end, double *part) {
    int best = -1;
    double best_merit = -INFINITY;
    for (int w = 0; w < f->workers; w++) {
        if (f->filled[w])
            continue;
        double offer = last_part(f, w, last, spare, end);
        double merit = offer + SMALLEST_PART * on_same_pc(f->speeds, w, last) +
                       SMALLEST_PART / 2 * fmin(f->speeds[w].seconds / end, 1);
        if (merit > best_merit) {
            best_merit = merit;
            best = w;
            *part = offer;
        }
    }
    return best;
}

/* The whole jobs that the workers that are not yet filled could do by `end`. */
static double room_for_whole_jobs(const filling *f, double end) {
    double room = 0;
    for (int w = 0; w < f->workers; w++)
        room += f->filled[w] ? 0 : floor(end / f->speeds[w].seconds);
    return room;
}

/* Returns whether all jobs fit before `end`. */
static bool fill(filling *f, int worker, double end) {
    memset(f->filled, 0, f->workers * sizeof *f->filled);
    double spare = end;
    for (int placed = 0;;) {
        f->filled[worker] = true;
        for (; placed < f->jobs && spare >= f->speeds[worker].seconds; placed++) {
            f->routes[placed] = (herd_job_route){worker, worker, 1};
            spare -= f->speeds[worker].seconds;
        }
        double part = 0;
        int next = placed < f->jobs ? next_worker(f, worker, spare, end, &part) : -1;
        if (next < 0)
            return placed == f->jobs;
        spare = end;
        if (part > 0 && room_for_whole_jobs(f, end) < f->jobs - placed) {
            f->routes[placed++] = (herd_job_route){next, worker, 1 - part};
            spare -= (1 - part) * f->speeds[next].seconds + f->costs.pause;
        }
        worker = next;
    }
}

static double with_penalties(const filling *f, double end) {
    int penalties = 0;
    bool crosses = false;
    for (const herd_job_route *r = f->routes; r < f->routes + f->jobs; r++) {
        bool apart = !on_same_pc(f->speeds, r->first, r->last);
        penalties += (r->first != r->last) + apart;
        crosses |= apart;
    }
    return end * (1 + PENALTY * penalties) + (crosses ? f->costs.fetch * f->costs.missing : 0);
}

/* Returns the best routes that end before `limit`, or NULL. */
static herd_job_route *search(herd_ctx *cx, filling f, double limit) {
    herd_job_route *best = NULL;
    double speed = 0, fastest = INFINITY, between = f.costs.between;
    for (int w = 0; w < f.workers; w++) {
        speed += 1 / f.speeds[w].seconds;
        fastest = fmin(fastest, f.speeds[w].seconds);
    }
    int starts = HERD_MIN(f.workers, MOST_STARTS);
    for (int attempt = 0; attempt < 2 * starts; attempt++) {
        f.costs.between = attempt < starts ? INFINITY : between;
        double end = fmax(f.jobs / speed, fastest) * (1 + 1e-6);
        while (end < limit && !fill(&f, attempt % starts * f.workers / starts, end))
            end *= END_STEP;
        if (end < limit && with_penalties(&f, end) < limit) {
            limit = with_penalties(&f, end);
            best = herd_memdup(cx, f.routes, f.jobs * sizeof *best);
        }
    }
    return best;
}

/* Gives each route to a job, if possible to one whose archive is where the route's larger part
 * runs. To herd_assign_jobs a route is a worker with time for one job. */
static herd_job_route *match(herd_ctx *cx, const herd_worker_speed *speeds,
                             const herd_job_route *routes, const int *archives, int jobs) {
    herd_worker_speed *places = HERD_NEW(cx, herd_worker_speed, jobs);
    for (int i = 0; i < jobs; i++)
        places[i] = (herd_worker_speed){
            speeds[routes[i].share > 0.5 ? routes[i].first : routes[i].last].host_cache, 1};
    const int *place_of = herd_assign_jobs(cx, places, jobs, archives, jobs, 0);
    herd_job_route *ordered = HERD_NEW(cx, herd_job_route, jobs);
    for (int job = 0; job < jobs; job++) {
        ordered[job] = routes[place_of[job]];
        herd_host_cache_add(speeds[ordered[job].first].host_cache, archives[job]);
        herd_host_cache_add(speeds[ordered[job].last].host_cache, archives[job]);
    }
    return ordered;
}

herd_job_route *herd_route_jobs(herd_ctx *cx, const herd_worker_speed *speeds, int workers,
                                const int *archives, int jobs, herd_hand_over_costs costs) {
    filling f = {.speeds = speeds,
                 .workers = workers,
                 .jobs = jobs,
                 .costs = costs,
                 .filled = HERD_NEW(cx, bool, workers),
                 .routes = HERD_NEW(cx, herd_job_route, jobs)};
    double limit = herd_whole_jobs_end(cx, speeds, workers, jobs) / LEAST_GAIN;
    const herd_job_route *moving = isfinite(costs.inside) ? search(cx, f, limit) : NULL;
    if (moving)
        return match(cx, speeds, moving, archives, jobs);
    const int *worker_of = herd_assign_jobs(cx, speeds, workers, archives, jobs, costs.fetch);
    for (int job = 0; job < jobs; job++)
        f.routes[job] = (herd_job_route){worker_of[job], worker_of[job], 1};
    return f.routes;
}

double herd_routes_end(herd_ctx *parent, const herd_worker_speed *speeds, int workers,
                       const herd_job_route *routes, int jobs, herd_hand_over_costs costs) {
    herd_ctx *cx = herd_ctx_new(parent);
    double *busy = HERD_NEW(cx, double, workers), end = 0;
    for (const herd_job_route *r = routes; r < routes + jobs; r++) {
        busy[r->first] += r->share * speeds[r->first].seconds + (r->share < 1 ? costs.pause : 0);
        end = fmax(end, busy[r->first]);
    }
    for (const herd_job_route *r = routes; r < routes + jobs; r++) {
        if (r->first == r->last)
            continue;
        double arrives = r->share * speeds[r->first].seconds + costs.pause +
                         transfer(speeds, r->first, r->last, costs);
        end = fmax(end, fmax(arrives, busy[r->last]) + costs.pause +
                            (1 - r->share) * speeds[r->last].seconds);
    }
    herd_ctx_free(cx);
    return end;
}
