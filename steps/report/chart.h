/* Charts as inline SVG, without scripts. All names are escaped. */
#ifndef HERD_STEPS_REPORT_CHART_H
#define HERD_STEPS_REPORT_CHART_H

#include "base/text.h"
#include "steps/report/utilization.h"

/* Values by iteration. Those that are NaN are left out. */
typedef struct {
    const char *name;
    int colour; /* Counts from 0. */
    bool dashed;
    const double *v;
    int n;
} herd_curve;

typedef HERD_LIST(herd_curve) herd_curves;

const char *herd_html_escape(herd_ctx *cx, const char *text);

/* Adds nothing if no curve has a value. */
void herd_chart_curves(herd_text *page, const char *title, herd_curves curves, bool from_zero);
/* A lane for each worker. Each column shows the shares of the activities in its stretch of time. */
void herd_chart_timeline(herd_text *page, herd_intervals intervals);
/* The key to the timeline, with the share of each activity. */
void herd_chart_shares(herd_text *page, const double shares[HERD_ACTIVITIES]);

#endif
