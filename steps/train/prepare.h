/* The stages before the first iteration: the denominator graph, examples and the first model. */
#ifndef HERD_STEPS_TRAIN_PREPARE_H
#define HERD_STEPS_TRAIN_PREPARE_H

#include "steps/train/state.h"

/* Runs those that are left, through --cmd, and inspects the examples. `herd` is this program. */
void herd_prepare(herd_ctx *cx, herd_train_options *opt, herd_state *state, const char *herd);

#endif
