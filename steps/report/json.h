/* The report for scripts. docs/report.md lists its fields. */
#ifndef HERD_STEPS_REPORT_JSON_H
#define HERD_STEPS_REPORT_JSON_H

#include "steps/report/experiment.h"

const char *herd_report_json(herd_ctx *cx, herd_experiments all);

#endif
