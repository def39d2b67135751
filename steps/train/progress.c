#include "steps/train/progress.h"

#include <stdio.h>
#include <unistd.h>

/* Speed and the bottleneck are measured over this many recent iterations. */
enum { WINDOW = 8 };

struct herd_progress {
    herd_ctx *cx;
    const herd_schedule *schedule;
    herd_timeline *timeline;
    herd_intervals recent;
    bool suggested; /* --fit-jobs has been suggested. */
};

herd_progress *herd_progress_new(herd_ctx *cx, const herd_schedule *schedule, bool resumed) {
    herd_progress *p = HERD_NEW(cx, herd_progress, 1);
    *p = (herd_progress){.cx = cx,
                         .schedule = schedule,
                         .timeline = herd_timeline_open(cx, schedule->options->dir, resumed)};
    return p;
}

void herd_progress_note(herd_progress *p, herd_interval interval) {
    *HERD_PUSH(p->cx, p->recent) = interval;
    herd_timeline_add(p->timeline, interval);
}

/* How many jobs the busiest worker runs in the iterations from `first` up to `end`. */
static double rounds_of(const herd_progress *p, int first, int end, int workers) {
    double rounds = 0;
    for (int i = first; i < end; i++)
        rounds += ceil((double)p->schedule->iterations.v[i].jobs / workers);
    return rounds;
}

void herd_progress_end_iteration(herd_progress *p, int iteration, double objective, int workers) {
    herd_timeline_flush(p->timeline);
    int kept = 0, count = p->schedule->iterations.n;
    double frames = 0, start = INFINITY;
    HERD_EACH (s, p->recent)
        if (s->iteration > iteration - WINDOW && s->iteration <= iteration) {
            p->recent.v[kept++] = *s;
            frames += s->frames;
            start = fmin(start, s->start);
        }
    p->recent.n = kept;
    herd_ctx *cx = herd_ctx_new(p->cx);
    double seconds = herd_wall_clock() - start;
    double left = seconds * rounds_of(p, iteration + 1, count, workers) /
                  rounds_of(p, p->recent.v[0].iteration, iteration + 1, workers);
    herd_bottleneck b = herd_find_bottleneck(cx, p->recent);
    bool live = isatty(STDOUT_FILENO), idle = !strcmp(b.cause, herd_activity_names[HERD_IDLING]);
    printf("%sIteration %d/%d: objective %.4g, %.0f frames/s, %s left, bottleneck: %s%s",
           live ? "\r\033[K" : "", iteration + 1, count, objective, frames / seconds,
           herd_show_seconds(cx, left), b.cause, live && iteration + 1 < count ? "\r" : "\n");
    int jobs = p->schedule->options->last_jobs;
    if (idle && !p->suggested && (p->suggested = jobs % workers != 0))
        printf("%s%d jobs leave some of the %d workers idle; --fit-jobs would use them all\n",
               live ? "\033[K" : "", jobs, workers);
    fflush(stdout);
    herd_ctx_free(cx);
}
