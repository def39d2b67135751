#include "steps/train/progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* Speed and the bottleneck are judged over so many iterations. */
enum { WINDOW = 8 };

struct herd_progress {
    herd_ctx *cx;
    const herd_schedule *schedule;
    FILE *timeline;
    herd_intervals recent;
    bool suggested;
};

double herd_wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void close_timeline(void *file) {
    fclose(file);
}

herd_progress *herd_progress_new(herd_ctx *cx, const herd_schedule *schedule, bool resumed) {
    const char *path = herd_format(cx, "%s/" HERD_TIMELINE, schedule->options->dir);
    herd_progress *p = HERD_NEW(cx, herd_progress, 1);
    *p = (herd_progress){cx, schedule, .timeline = fopen(path, resumed ? "ae" : "we")};
    if (p->timeline)
        herd_defer(cx, close_timeline, p->timeline);
    else
        herd_fail(cx, "cannot write %s: %m", path);
    return p;
}

void herd_progress_note(herd_progress *p, herd_interval s) {
    *HERD_PUSH(p->cx, p->recent) = s;
    fprintf(p->timeline, "%s\t%d\t%s\t%.4f\t%.4f\t%.0f\n", s.worker, s.iteration,
            herd_activity_names[s.activity], s.start, s.seconds, s.frames);
}

/* The turns that the workers need for the iterations from `first` up to `end`. */
static double rounds_of(const herd_progress *p, int first, int end, int workers) {
    double rounds = 0;
    for (int i = first; i < end; i++)
        rounds += ceil((double)p->schedule->iterations.v[i].jobs / workers);
    return rounds;
}

void herd_progress_end_iteration(herd_progress *p, int iteration, double objective, int workers) {
    fflush(p->timeline);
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
