/* Makes sure that an overflow of FP16 costs no minibatch. The device drops a step that overflows,
 * and those after it, and the host learns of that a few steps later. The guard then runs them again
 * in their order, with a lower loss scale. If that does not help, some values are too large for
 * FP16, and the engine leaves FP16.
 *
 * Call order: herd_overflow_guard_new before the engine is made. Then for each minibatch
 * herd_overflow_guard_hold, herd_loader_next and herd_overflow_guard_run; herd_overflow_guard_note
 * for each result of those steps; and herd_overflow_guard_drain at the end. */
#ifndef HERD_TRAIN_OVERFLOW_H
#define HERD_TRAIN_OVERFLOW_H

#include "train/engine.h"

typedef struct herd_overflow_guard herd_overflow_guard;

/* The arguments of herd_engine_run, and the minibatch's number for the log. */
typedef struct {
    const herd_batch *batch;
    herd_control control;
    bool frozen;
    int64_t tag, number;
} herd_step_request;

/* Switches the device to its precision for training, until cx is freed. Outside FP16 the guard only
 * passes steps on. */
herd_overflow_guard *herd_overflow_guard_new(herd_ctx *cx, herd_dev *dev);

/* Has the loader keep, through its next call, the minibatches that may have to be run again. */
void herd_overflow_guard_hold(herd_overflow_guard *guard, herd_engine *engine, herd_loader *loader);
void herd_overflow_guard_run(herd_overflow_guard *guard, herd_engine *engine,
                             herd_step_request request);
void herd_overflow_guard_note(herd_overflow_guard *guard, const herd_result *result);
/* Waits until every step has given a result that is no overflow. */
void herd_overflow_guard_drain(herd_overflow_guard *guard, herd_engine *engine);

#endif
