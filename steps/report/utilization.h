/* Finds a run's bottleneck from its workers' intervals, for `herd train`, `report` and `doctor`. */
#ifndef HERD_STEPS_REPORT_UTILIZATION_H
#define HERD_STEPS_REPORT_UTILIZATION_H

#include "base/ctx.h"

/* A worker that takes this many times as long as the others is named. */
#define HERD_SLOW_WORKER 1.5

typedef enum {
    HERD_STARTING,
    HERD_READING,
    HERD_COMPUTING,
    HERD_AVERAGING,
    HERD_SAVING, /* Waiting for an earlier checkpoint and its diagnostics. */
    HERD_IDLING,
    HERD_ACTIVITIES
} herd_activity;

extern const char *const herd_activity_names[HERD_ACTIVITIES];

/* A stretch of time that one worker spent on one activity. */
typedef struct {
    const char *worker;
    int iteration;
    herd_activity activity;
    double start, seconds; /* The start is in seconds since 1970. */
    double frames;         /* The frames trained on, if the activity is computing. */
} herd_interval;

typedef HERD_LIST(herd_interval) herd_intervals;

typedef struct {
    const char *cause;  /* A word or two. */
    const char *advice; /* A sentence or two, with the remedy. */
    double shares[HERD_ACTIVITIES];
} herd_bottleneck;

/* All other time between the first interval and the last counts as idle. A worker of `herd train`
 * counts only from the first iteration that it took part in to the last. */
herd_bottleneck herd_find_bottleneck(herd_ctx *cx, herd_intervals intervals);

/* Formats a duration as "45 s", "12 min" or "3.5 h". */
const char *herd_show_seconds(herd_ctx *cx, double seconds);

#endif
