/* The web page of `herd report`. It is one file, with no scripts and no links. */
#ifndef HERD_STEPS_REPORT_PAGE_H
#define HERD_STEPS_REPORT_PAGE_H

#include "steps/report/experiment.h"

const char *herd_report_page(herd_ctx *cx, herd_experiments all);

#endif
