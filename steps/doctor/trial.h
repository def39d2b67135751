/* Timing a recipe's job on one worker, at several sizes of minibatch. */
#ifndef HERD_STEPS_DOCTOR_TRIAL_H
#define HERD_STEPS_DOCTOR_TRIAL_H

#include "os/message.h"
#include "steps/config/schedule.h"

/* Reads the words that `herd train` would be given, and looks at the examples. --dir may be left
 * out. */
bool herd_trial_options(herd_ctx *cx, herd_strings words, herd_train_options *options);

/* Adds to `result`:
 *     device; startup: seconds for a worker; input, compute: seconds for one job
 *     frames: of a job; model: bytes; largest: the minibatch that would just fit
 *     row*: a line of text for each size that was timed */
void herd_run_trial(herd_ctx *cx, herd_strings words, herd_msg *result);

#endif
