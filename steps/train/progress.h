/* What the driver tells the user as a run goes on: a line for each iteration, and the timeline
 * that `herd report` draws.
 *
 * In each iteration, call herd_progress_note for every interval, and then
 * herd_progress_end_iteration. */
#ifndef HERD_STEPS_TRAIN_PROGRESS_H
#define HERD_STEPS_TRAIN_PROGRESS_H

#include "steps/config/schedule.h"
#include "steps/report/timeline.h"

typedef struct herd_progress herd_progress;

/* A run that is not resumed starts a new timeline. */
herd_progress *herd_progress_new(herd_ctx *cx, const herd_schedule *schedule, bool resumed);
void herd_progress_note(herd_progress *p, herd_interval interval);
void herd_progress_end_iteration(herd_progress *p, int iteration, double objective, int workers);

#endif
