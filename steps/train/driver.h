/* The driver of a run deals out each iteration's jobs, judges them and orders the average. It
 * never holds a model; after any failure the workers start again from the last one on the disk. */
#ifndef HERD_STEPS_TRAIN_DRIVER_H
#define HERD_STEPS_TRAIN_DRIVER_H

#include "steps/config/schedule.h"
#include "steps/train/launch.h"
#include "steps/train/state.h"

/* Runs the stages from state->next to the priors, or up to --exit-stage. `expected` workers are
 * worth waiting for. */
void herd_run_driver(herd_ctx *cx, const herd_schedule *schedule, herd_state *state,
                     herd_launcher *launcher, int expected);

#endif
