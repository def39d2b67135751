/* Reads an experiment's log folder, whether Herd or Kaldi wrote it. A log that is missing or
 * damaged gives what can still be read of it. */
#ifndef HERD_STEPS_REPORT_LOGS_H
#define HERD_STEPS_REPORT_LOGS_H

#include "steps/report/utilization.h"

enum { HERD_TRAIN_SET, HERD_VALID_SET, HERD_SETS };

/* One iteration. A score that no log gives is NaN. */
typedef struct {
    int jobs;
    double frames;
    double longest; /* Seconds of the longest job, as its runner counted them. */
    double objective[HERD_SETS], accuracy[HERD_SETS]; /* Of the iteration's input model. */
} herd_iteration_log;

typedef struct {
    const char *dir;
    HERD_LIST(herd_iteration_log) iterations;
    herd_intervals intervals; /* With the run's pauses cut out. */
    bool by_kaldi;            /* Some job was Kaldi's, whose log does not split its time. */
} herd_run_logs;

herd_run_logs herd_run_logs_read(herd_ctx *cx, const char *dir);
/* Takes one set's scores from the text of a compute_prob log. They must be NaN before. */
void herd_read_scores(herd_iteration_log *c, int set, const char *text);
/* The text of accuracy.report, with objectives for chain models and otherwise accuracies. */
const char *herd_accuracy_report(herd_ctx *cx, const herd_run_logs *logs, bool chain);

#endif
