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
    double left =
        seconds * herd_schedule_rounds(p->schedule, iteration + 1, count, workers) /
        herd_schedule_rounds(p->schedule, p->recent.v[0].iteration, iteration + 1, workers);
    herd_bottleneck b = herd_find_bottleneck(cx, p->recent);
    bool live = isatty(STDOUT_FILENO);
    printf("%sIteration %d/%d: objective %.4g, %.0f frames/s, %s left, bottleneck: %s%s",
           live ? "\r\033[K" : "", iteration + 1, count, objective, frames / seconds,
           herd_show_seconds(cx, left), b.cause, live && iteration + 1 < count ? "\r" : "\n");
    fflush(stdout);
    herd_ctx_free(cx);
}
