#include "steps/doctor/estimate.h"

#include <stdio.h>
#include <stdlib.h>

#include "steps/config/schedule.h"
#include "steps/report/utilization.h"
#include "steps/train/exchange.h"
#include "steps/train/wrap_around.h"

/* Bytes a second within a PC, as over PCIe without P2P. */
#define BUS_SPEED 3e9

typedef struct {
    const herd_timed_pc *pc;
    double seconds[HERD_ACTIVITIES];
} worker;

/* Some of the workers, and how they exchange models. */
typedef struct {
    const herd_train_options *opt;
    worker *workers;
    herd_worker_speed *speeds;
    int count, pcs;
    herd_hand_over_costs costs;
    double inside, between; /* The seconds of an average in FP32, inside the PCs and among them. */
} cluster;

static double job_seconds(const herd_timed_pc *pc) {
    return fmax(pc->compute, pc->input);
}

static int fastest_first(const void *a, const void *b) {
    double x = job_seconds(a), y = job_seconds(b);
    return (x > y) - (x < y);
}

/* Fills the PCs with `count` workers in order, and reuses the list of PCs if it is too short. In a
 * ring of n, each sends 2 (n - 1) / n of the model. */
static cluster place_workers(herd_ctx *cx, const herd_train_options *opt, herd_timed_pcs pcs,
                             int count, double model_bytes) {
    cluster c = {.opt = opt,
                 .workers = HERD_NEW(cx, worker, count),
                 .speeds = HERD_NEW(cx, herd_worker_speed, count)};
    for (; c.count < count; c.pcs++) {
        const herd_timed_pc *pc = &pcs.v[c.pcs % pcs.n];
        herd_host_cache *host_cache = HERD_NEW(cx, herd_host_cache, 1);
        host_cache->holds = HERD_NEW(cx, bool, 1);
        for (int i = 0; i < pc->workers && c.count < count; i++) {
            c.speeds[c.count] = (herd_worker_speed){host_cache, job_seconds(pc)};
            c.workers[c.count++].pc = pc;
        }
    }
    double link = INFINITY;
    HERD_EACH (pc, pcs)
        link = pc->link > 0 ? fmin(link, pc->link) : link;
    link = isfinite(link) ? link : HERD_LINK_SPEED;
    c.inside = count > c.pcs ? 2 * model_bytes / BUS_SPEED : 0;
    c.between = 2 * model_bytes * (c.pcs - 1) / c.pcs / link;
    c.costs = herd_estimate_hand_over(pcs.v->state_bytes, link);
    if (!strcmp(opt->hand_overs, "never"))
        c.costs.inside = INFINITY;
    return c;
}

static double averaging_seconds(const cluster *c, double training) {
    bool halved =
        !strcmp(c->opt->exchange, "auto")
            ? c->workers->pc->gpus && herd_average_is_costly(training, c->inside + c->between)
            : !strcmp(c->opt->exchange, "bf16");
    return c->inside + c->between / (halved ? 2 : 1);
}

static void add_work(worker *w, double jobs) {
    w->seconds[HERD_COMPUTING] += jobs * w->pc->compute;
    w->seconds[HERD_READING] += jobs * (job_seconds(w->pc) - w->pc->compute);
}

/* Adds the time of `repeats` iterations of `jobs` jobs to the workers. Returns their wall time. */
static double simulate(herd_ctx *cx, const cluster *c, int jobs, int repeats) {
    const herd_job_route *routes =
        herd_route_jobs(cx, c->speeds, c->count, HERD_NEW(cx, int, jobs), jobs, c->costs);
    for (const herd_job_route *r = routes; r < routes + jobs; r++) {
        add_work(&c->workers[r->first], repeats * r->share);
        add_work(&c->workers[r->last], repeats * (1 - r->share));
    }
    double training = herd_routes_end(cx, c->speeds, c->count, routes, jobs, c->costs);
    double averaging = averaging_seconds(c, training);
    for (int i = 0; i < c->count; i++)
        c->workers[i].seconds[HERD_AVERAGING] += repeats * averaging;
    return repeats * (training + averaging);
}

static void print_row(herd_ctx *parent, const herd_train_options *opt, herd_timed_pcs pcs,
                      int count, double model_bytes, const char *remark) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_schedule s = herd_schedule_new(cx, opt);
    cluster c = place_workers(cx, opt, pcs, count, model_bytes);
    double seconds = pcs.v->startup;
    for (int first = 0, end = 0; first < s.iterations.n; first = end) {
        while (end < s.iterations.n && s.iterations.v[end].jobs == s.iterations.v[first].jobs)
            end++;
        seconds += simulate(cx, &c, s.iterations.v[first].jobs, end - first);
    }
    herd_intervals intervals = {0};
    for (int i = 0; i < count; i++)
        for (herd_activity a = 0; a < HERD_ACTIVITIES; a++)
            *HERD_PUSH(cx, intervals) =
                (herd_interval){.worker = herd_format(cx, "%d", i),
                                .activity = a,
                                .seconds = a == HERD_IDLING ? seconds : c.workers[i].seconds[a]};
    printf("  %7d  %10s  %s%s\n", count, herd_show_seconds(cx, seconds),
           herd_find_bottleneck(cx, intervals).cause, remark);
    herd_ctx_free(cx);
}

void herd_print_estimates(herd_ctx *cx, const herd_train_options *opt, herd_timed_pcs pcs,
                          double model_bytes) {
    enum { LARGEST = 8 }; /* The table ends at this multiple of the present workers. */
    int all = 0, most_jobs = HERD_MAX(opt->first_jobs, opt->last_jobs);
    HERD_EACH (pc, pcs)
        all += pc->workers;
    qsort(pcs.v, pcs.n, sizeof *pcs.v, fastest_first);
    printf("\nEstimates for the iterations under herd train, from the timings above:\n"
           "  workers        time  bottleneck\n");
    int most = HERD_MIN(HERD_MIN(LARGEST * all, HERD_MAX_WORKERS),
                        (int)fmin(opt->epochs, 1) * opt->archives * herd_archive_views(opt));
    for (int count = 1; count <= HERD_MAX(most, HERD_MIN(all, most_jobs));
         count = count < all ? count + 1 : 2 * count) {
        const char *more = count > all ? ", with more PCs like these" : "";
        herd_train_options fitted = *opt;
        fitted.fitted_workers = count;
        if (!opt->fit_jobs && count <= most_jobs)
            print_row(cx, opt, pcs, count, model_bytes, more);
        if (opt->fit_jobs || count > most_jobs || (count == all && all > 1))
            print_row(cx, &fitted, pcs, count, model_bytes,
                      herd_format(cx, "%s, with --fit-jobs", more));
    }
}
