/* --fit-jobs: how a run's schedule is fitted to its workers, and how busy it keeps them. */
#ifndef HERD_STEPS_TRAIN_FIT_JOBS_H
#define HERD_STEPS_TRAIN_FIT_JOBS_H

#include "steps/config/schedule.h"
#include "steps/train/launch.h"
#include "steps/train/state_file.h"

/* Applies --fit-jobs to the options, before the schedule is made from them. A run that has a fit
 * keeps it, and any other gets one for --workers or for the capacity. */
void herd_fit_jobs(herd_ctx *cx, herd_train_options *opt, herd_fit *fit, herd_capacity capacity);
/* The same for --dry-run, which takes the fit from DIR/herd.run if that run is in mid-training. */
void herd_fit_jobs_dry(herd_ctx *cx, herd_train_options *opt);

/* Prints how much of the workers' time the schedule can fill, and what --fit-jobs would add. */
void herd_print_occupancy(herd_ctx *parent, const herd_schedule *s, herd_capacity capacity);

#endif
