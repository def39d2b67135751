/* The settings in which experiments differ.
 *
 * They come from the jobs' logs, from configs/network.xconfig and from herd.run. Kaldi's drivers
 * leave no record of their flags, so a run of theirs has only those that its logs show. */
#ifndef HERD_STEPS_REPORT_SETTINGS_H
#define HERD_STEPS_REPORT_SETTINGS_H

#include "steps/report/experiment.h"

typedef struct {
    const char *name;
    /* One for each experiment: NULL if it is not recorded, and "" for a layer that it lacks. */
    const char **values;
} herd_run_setting;

typedef HERD_LIST(herd_run_setting) herd_run_settings;

/* The settings that have more than one recorded value. */
herd_run_settings herd_differing_settings(herd_ctx *cx, herd_experiments all);

#endif
