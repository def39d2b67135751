/* The web page of `herd report`. It is one file, with no scripts and no links. */
#ifndef HERD_STEPS_REPORT_PAGE_H
#define HERD_STEPS_REPORT_PAGE_H

#include "base/ctx.h"

typedef struct {
    const char *html;
    herd_strings advice; /* For each run, its bottleneck and the remedy. */
} herd_report;

/* Compares the runs in some experiments' folders. A folder with no logs of training is a failure.
 */
herd_report herd_report_runs(herd_ctx *cx, herd_strings dirs);

#endif
