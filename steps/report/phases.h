/* The time that an experiment spent before and after its iterations, from its jobs' logs. */
#ifndef HERD_STEPS_REPORT_PHASES_H
#define HERD_STEPS_REPORT_PHASES_H

#include "base/ctx.h"

/* In whole seconds, or NaN if there is no log. */
typedef struct {
    double preparation; /* The examples, the LDA transform, the denominator and the first model. */
    double combination; /* Also the final scores and the priors. */
} herd_phases;

herd_phases herd_phases_read(herd_ctx *cx, const char *dir);
/* The same measure for all the logs in a folder. */
double herd_seconds_of_logs(herd_ctx *cx, const char *folder);

#endif
