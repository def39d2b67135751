/* What the driver tells the user as a run goes on: a line for each iteration, and the timeline
 * that `herd report` draws. */
#ifndef HERD_STEPS_TRAIN_PROGRESS_H
#define HERD_STEPS_TRAIN_PROGRESS_H

#include "steps/config/schedule.h"
#include "steps/report/utilization.h"

#define HERD_TIMELINE "log/timeline.tsv"

typedef struct herd_progress herd_progress;

/* A run that is not resumed starts a new timeline. */
herd_progress *herd_progress_new(herd_ctx *cx, const herd_schedule *schedule, bool resumed);
void herd_progress_note(herd_progress *p, herd_interval interval);
void herd_progress_end_iteration(herd_progress *p, int iteration, double objective, int workers);

/* Seconds since 1970. */
double herd_wall_clock(void);

#endif
