/* The tables at the top of the report's page. All names are escaped. */
#ifndef HERD_STEPS_REPORT_TABLES_H
#define HERD_STEPS_REPORT_TABLES_H

#include "base/text.h"
#include "steps/report/experiment.h"

/* Adds the runs, their phases and final scores, their error rates and their differences. */
void herd_report_tables(herd_text *page, herd_experiments all);

#endif
