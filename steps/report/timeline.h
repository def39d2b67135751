/* log/timeline.tsv: the driver adds a row for each interval of each worker, and the report reads
 * them. The file is only a diagnostic, so no trouble with it is a failure.
 *
 * To write, call herd_timeline_open, then herd_timeline_add and herd_timeline_flush at will. */
#ifndef HERD_STEPS_REPORT_TIMELINE_H
#define HERD_STEPS_REPORT_TIMELINE_H

#include "steps/report/utilization.h"

typedef struct herd_timeline herd_timeline;

/* A new run empties the file, and a resumed run adds a row that marks the pause. If the file cannot
 * be written, this warns and later rows are dropped. Freeing cx closes the file. */
herd_timeline *herd_timeline_open(herd_ctx *cx, const char *dir, bool resumed);
void herd_timeline_add(herd_timeline *timeline, herd_interval interval);
void herd_timeline_flush(herd_timeline *timeline);

/* The rows that can be read, with the times shifted so that the marked pauses take no time. */
herd_intervals herd_timeline_read(herd_ctx *cx, const char *dir);

/* Seconds since 1970. */
double herd_wall_clock(void);

#endif
