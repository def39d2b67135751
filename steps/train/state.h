/* DIR/herd.run: a run's settings and how far it has come. docs/train.md has the format. */
#ifndef HERD_STEPS_TRAIN_STATE_H
#define HERD_STEPS_TRAIN_STATE_H

#include "steps/config/options.h"

/* Stages are numbered as in Kaldi's drivers: preparation below 0, then the iterations, then the
 * combination and the priors. */
enum { HERD_FINISHED = INT32_MAX };

typedef struct {
    herd_ctx *cx;
    const herd_train_options *options;
    const char *path;
    int next; /* The first stage that is not safely on the disk. */
    int jobs; /* What --fit-jobs chose, or 0. */
    herd_strings settings;
} herd_state;

/* Takes the folder's lock until cx is freed. A run that was begun with the same --stage is resumed,
 * and refused if its other settings differ. */
herd_state herd_state_open(herd_ctx *cx, const herd_train_options *options);
void herd_state_advance(herd_state *state, int next);

#endif
