/* The driver of a run assigns each iteration's jobs to workers, selects the jobs to average, and
 * orders the average. No model passes through it during training; at the end it writes the priors
 * into the final one. After any failure a new group starts from the last model on the disk. */
#ifndef HERD_STEPS_TRAIN_DRIVER_H
#define HERD_STEPS_TRAIN_DRIVER_H

#include "steps/config/schedule.h"
#include "steps/train/launch.h"
#include "steps/train/state.h"

/* Runs the stages from state->next to the priors, or up to --exit-stage. It waits briefly for
 * the workers that have room, and starts with those that it has then. */
void herd_run_driver(herd_ctx *cx, const herd_schedule *schedule, herd_state *state,
                     herd_launcher *launcher, herd_capacity capacity);

#endif
