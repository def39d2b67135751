/* Where a run's time goes, and what to change. `herd train`, `report` and `doctor` share it. */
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

/* Some seconds of one worker. */
typedef struct {
    const char *worker;
    int iteration;
    herd_activity activity;
    double start, seconds; /* Since 1970. */
    double frames;         /* Of computing. */
} herd_interval;

typedef HERD_LIST(herd_interval) herd_intervals;

typedef struct {
    const char *cause;  /* A word or two. */
    const char *advice; /* A sentence or two, with the remedy. */
    double shares[HERD_ACTIVITIES];
} herd_bottleneck;

/* The time between a worker's intervals counts as idle, from the first interval of all to the last.
 */
herd_bottleneck herd_find_bottleneck(herd_ctx *cx, herd_intervals intervals);

/* As in "45 s", "12 min" or "3.5 h". */
const char *herd_show_seconds(herd_ctx *cx, double seconds);

#endif
