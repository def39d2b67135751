#include "steps/doctor/estimate.h"

#include <stdio.h>
#include <stdlib.h>

#include "steps/config/schedule.h"
#include "steps/report/utilization.h"
#include "steps/train/assign.h"

/* Bytes a second within a PC, as over PCIe without P2P. */
#define BUS_SPEED 3e9

typedef struct {
    const herd_timed_pc *pc;
    double seconds[HERD_ACTIVITIES];
} worker;

static double job_seconds(const herd_timed_pc *pc) {
    return fmax(pc->compute, pc->input);
}

static int fastest_first(const void *a, const void *b) {
    double x = job_seconds(a), y = job_seconds(b);
    return (x > y) - (x < y);
}

/* Fills the PCs with `count` workers in order, and reuses the list of PCs if it is too short.
 * Returns the seconds of one ring all-reduce, in which each worker sends 2 (n - 1) / n of the
 * model. */
static double place_workers(herd_timed_pcs pcs, worker *workers, int count, double model_bytes) {
    int used = 0;
    double link = INFINITY;
    for (int placed = 0; placed < count; used++) {
        const herd_timed_pc *pc = &pcs.v[used % pcs.n];
        for (int i = 0; i < pc->workers && placed < count; i++)
            workers[placed++].pc = pc;
    }
    HERD_EACH (pc, pcs)
        link = pc->link > 0 ? fmin(link, pc->link) : link;
    return 2 * model_bytes * (count - 1) / count /
           (used == 1        ? BUS_SPEED
            : isfinite(link) ? link
                             : HERD_LINK_SPEED);
}

/* Adds the time of `repeats` iterations of `jobs` jobs to the workers. Returns their wall time. */
static double simulate(herd_ctx *cx, worker *workers, int count, int jobs, int repeats,
                       double averaging) {
    herd_host_cache host_cache = {.holds = HERD_NEW(cx, bool, 1)};
    herd_worker_speed *speeds = HERD_NEW(cx, herd_worker_speed, count);
    double *busy = HERD_NEW(cx, double, count), longest = 0;
    for (int i = 0; i < count; i++) {
        speeds[i] = (herd_worker_speed){&host_cache, job_seconds(workers[i].pc)};
        workers[i].seconds[HERD_AVERAGING] += repeats * averaging;
    }
    const int *assigned = herd_assign_jobs(cx, speeds, count, HERD_NEW(cx, int, jobs), jobs, 0);
    for (const int *to = assigned; to < assigned + jobs; to++) {
        worker *w = &workers[*to];
        w->seconds[HERD_COMPUTING] += repeats * w->pc->compute;
        w->seconds[HERD_READING] += repeats * (job_seconds(w->pc) - w->pc->compute);
        longest = fmax(longest, busy[*to] += job_seconds(w->pc));
    }
    return repeats * (longest + averaging);
}

static void print_row(herd_ctx *parent, const herd_train_options *opt, herd_timed_pcs pcs,
                      int count, double model_bytes, const char *remark) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_schedule s = herd_schedule_new(cx, opt);
    worker *workers = HERD_NEW(cx, worker, count);
    double averaging = place_workers(pcs, workers, count, model_bytes), seconds = pcs.v->startup;
    for (int first = 0, end = 0; first < s.iterations.n; first = end) {
        while (end < s.iterations.n && s.iterations.v[end].jobs == s.iterations.v[first].jobs)
            end++;
        seconds += simulate(cx, workers, count, s.iterations.v[first].jobs, end - first, averaging);
    }
    herd_intervals intervals = {0};
    for (int i = 0; i < count; i++)
        for (herd_activity a = 0; a < HERD_ACTIVITIES; a++)
            *HERD_PUSH(cx, intervals) =
                (herd_interval){.worker = herd_format(cx, "%d", i),
                                .activity = a,
                                .seconds = a == HERD_IDLING ? seconds : workers[i].seconds[a]};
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
        herd_train_options fitted = *opt;
        fitted.last_jobs = count > most_jobs ? count : opt->last_jobs;
        print_row(cx, &fitted, pcs, count, model_bytes,
                  herd_format(cx, "%s%s", count > all ? ", with more PCs like these" : "",
                              count > most_jobs ? ", with --fit-jobs" : ""));
    }
}
