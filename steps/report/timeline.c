#include "steps/report/timeline.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/log.h"
#include "base/text.h"
#include "steps/report/log_file.h"

#define TIMELINE "%s/log/timeline.tsv"
#define RESUMED "resumed"

enum { WORKER, ITERATION, ACTIVITY, START, SECONDS, FRAMES, COLUMNS };

struct herd_timeline {
    FILE *file; /* NULL if it could not be opened. */
};

double herd_wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void close_file(void *file) {
    fclose(file);
}

/* A crash may have left half a row, which must not swallow the next one. */
static void end_last_row(FILE *file) {
    bool open_row = fseek(file, -1, SEEK_END) == 0 && fgetc(file) != '\n';
    if (fseek(file, 0, SEEK_END) == 0 && open_row)
        fputc('\n', file);
}

herd_timeline *herd_timeline_open(herd_ctx *cx, const char *dir, bool resumed) {
    const char *path = herd_format(cx, TIMELINE, dir);
    herd_timeline *timeline = HERD_NEW(cx, herd_timeline, 1);
    timeline->file = fopen(path, resumed ? "a+e" : "we");
    if (!timeline->file) {
        HERD_WARN("Cannot write %s: %m. The run goes on without a timeline.", path);
        return timeline;
    }
    herd_defer(cx, close_file, timeline->file);
    if (resumed) {
        end_last_row(timeline->file);
        fprintf(timeline->file, "-\t-1\t" RESUMED "\t%.4f\t0\t0\n", herd_wall_clock());
    }
    return timeline;
}

void herd_timeline_add(herd_timeline *timeline, herd_interval interval) {
    if (timeline->file)
        fprintf(timeline->file, "%s\t%d\t%s\t%.4f\t%.4f\t%.0f\n", interval.worker,
                interval.iteration, herd_activity_names[interval.activity], interval.start,
                interval.seconds, interval.frames);
}

void herd_timeline_flush(herd_timeline *timeline) {
    if (timeline->file)
        fflush(timeline->file);
}

static bool parse_interval(const char *const fields[COLUMNS], herd_interval *s) {
    *s = (herd_interval){.worker = fields[WORKER]};
    while (s->activity < HERD_IDLING &&
           strcmp(fields[ACTIVITY], herd_activity_names[s->activity]) != 0)
        s->activity++;
    return s->activity < HERD_IDLING && herd_parse_int(fields[ITERATION], &s->iteration) &&
           herd_parse_double(fields[START], &s->start) &&
           herd_parse_double(fields[SECONDS], &s->seconds) &&
           herd_parse_double(fields[FRAMES], &s->frames) &&
           isfinite(s->start + s->seconds + s->frames) && s->seconds >= 0 && s->frames >= 0;
}

/* Shifts the intervals from `first` on, so that they begin where the earlier ones end. */
static void close_pause(herd_intervals all, int first) {
    double end = -INFINITY, start = INFINITY;
    for (int i = 0; i < all.n; i++)
        if (i < first)
            end = fmax(end, all.v[i].start + all.v[i].seconds);
        else
            start = fmin(start, all.v[i].start);
    for (int i = first; first && i < all.n; i++)
        all.v[i].start -= start - end;
}

herd_intervals herd_timeline_read(herd_ctx *cx, const char *dir) {
    herd_strings lines =
        herd_split(cx, herd_read_log_file(cx, herd_format(cx, TIMELINE, dir)), "\n");
    herd_intervals all = {0};
    int first = 0;
    HERD_EACH (line, lines) {
        herd_strings fields = herd_split(cx, *line, "\t");
        herd_interval interval;
        if (fields.n != COLUMNS)
            continue;
        if (!strcmp(fields.v[ACTIVITY], RESUMED)) {
            close_pause(all, first);
            first = all.n;
        } else if (parse_interval(fields.v, &interval)) {
            *HERD_PUSH(cx, all) = interval;
        }
    }
    close_pause(all, first);
    return all;
}
