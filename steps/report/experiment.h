/* All that `herd report` knows of one experiment's folder, whether Herd or Kaldi trained it. A
 * number that no file gives is NaN. */
#ifndef HERD_STEPS_REPORT_EXPERIMENT_H
#define HERD_STEPS_REPORT_EXPERIMENT_H

#include "steps/report/decodes.h"
#include "steps/report/logs.h"
#include "steps/report/phases.h"

typedef struct {
    herd_run_logs logs;
    herd_bottleneck bottleneck;
    int iterations;
    double frames, seconds; /* Of the iterations. */
    double *speeds; /* Frames a second in each iteration, timed from the previous one's end. */
    herd_phases phases;
    herd_iteration_log final; /* Only its scores are set. */
    herd_decodes decodes;
} herd_experiment;

typedef HERD_LIST(herd_experiment) herd_experiments;

/* A folder with no logs of training is a failure. */
herd_experiments herd_experiments_read(herd_ctx *cx, herd_strings dirs);

#endif
