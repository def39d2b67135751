/* What a worker does with each average, for --outer-momentum and --moving-average. Both concern the
 * parameters alone, and each keeps a buffer like the model's, which is part of every checkpoint.
 *
 * Call herd_outer_update_new. Then call herd_outer_update_begin before each average, and
 * herd_outer_update_apply after it. */
#ifndef HERD_STEPS_TRAIN_OUTER_UPDATE_H
#define HERD_STEPS_TRAIN_OUTER_UPDATE_H

#include "model/device/snapshot.h"
#include "steps/config/schedule.h"

typedef enum { HERD_OUTER_MOMENTUM, HERD_MOVING_AVERAGE, HERD_OUTER_BUFFERS } herd_outer_buffer;

typedef struct {
    const herd_schedule *schedule;
    herd_snapshot *buffers[HERD_OUTER_BUFFERS]; /* NULL where they are not used. */
    herd_snapshot *start;                       /* The model that the iteration began with. */
} herd_outer_update;

/* Reads the buffers of an iteration's checkpoint, whose model is `model`. Only the worker that
 * `saves` checkpoints has the moving average. */
herd_outer_update herd_outer_update_new(herd_ctx *cx, const herd_schedule *schedule, int iteration,
                                        const herd_snapshot *model, bool saves);
void herd_outer_update_begin(const herd_outer_update *u, const herd_snapshot *model);
/* Turns an iteration's average into the next model. Its jobs began with `shrink` times the last. */
void herd_outer_update_apply(const herd_outer_update *u, int iteration, double shrink,
                             herd_snapshot *mean);

/* A buffer is stored as a raw network, in DIR/outer_momentum.N.raw or DIR/moving_average.N.raw. */
const char *herd_outer_buffer_path(herd_ctx *cx, const herd_train_options *opt,
                                   herd_outer_buffer buffer, int iteration);
/* Reads an iteration's model and buffers. Fails if one is damaged, which the workers would take for
 * a fault of their cards, and warns of a buffer that is missing. */
void herd_check_checkpoint(herd_ctx *parent, const herd_train_options *opt, int iteration);
/* Removes an iteration's model and its buffers. */
void herd_remove_checkpoint(herd_ctx *parent, const herd_train_options *opt, int iteration);

#endif
