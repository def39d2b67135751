/* How far a run has come, and whether the same command may go on from there. docs/resuming.md has
 * the rules.
 *
 * Call herd_state_open; herd_state_advance after each stage; herd_state_identify_products once
 * the examples are made; and herd_state_finish when the final model is there. */
#ifndef HERD_STEPS_TRAIN_STATE_H
#define HERD_STEPS_TRAIN_STATE_H

#include "steps/train/state_file.h"

typedef struct {
    herd_ctx *cx;
    const herd_train_options *options;
    const char *path;
    int next; /* The first stage that is not safely on the disk. */
    herd_fit fit;
    bool superseded; /* Models from beyond .next, the final one too, are of other inputs. */
    herd_strings settings;
    herd_inputs inputs;
} herd_state;

/* Takes the folder's lock until cx is freed, and compares the settings and inputs with those in
 * DIR/herd.run. The result resumes that run, starts again from --stage, or is a refusal. */
herd_state herd_state_open(herd_ctx *cx, const herd_train_options *options);
/* Writes DIR/herd.run. */
void herd_state_advance(herd_state *state, int next);
/* Identifies the inputs of training that preparation has just made. */
void herd_state_identify_products(herd_state *state);
/* Fails if an input of training changed meanwhile; otherwise records the final model. With
 * `removing_egs`, it forgets the examples. */
void herd_state_finish(herd_state *state, bool removing_egs);

#endif
