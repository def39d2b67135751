/* Computes one output of a network, and brings it back to the host.
 *
 * Call order: set the net's test modes, herd_outputs_new, then herd_outputs_of for each
 * minibatch. */
#ifndef HERD_INFER_OUTPUTS_H
#define HERD_INFER_OUTPUTS_H

#include "train/engine.h"

typedef struct herd_outputs herd_outputs;

/* Fails and returns NULL unless `name` is an output node. */
herd_outputs *herd_outputs_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net, const char *name);
herd_engine *herd_outputs_engine(const herd_outputs *o);

/* The position of this output among the batch's inputs and outputs; -1 and a failure if the batch
 * lacks it. */
int herd_outputs_io(const herd_outputs *o, const herd_batch *batch);
/* Computes the output at the frames that the batch supervises; the supervision's width and values
 * do not matter. The rows are time-major, and last until the next step. Empty on failure. */
herd_mat herd_outputs_of(herd_outputs *o, const herd_batch *batch);
/* herd_outputs_of for a step whose inputs the caller has filled, after herd_engine_begin. */
herd_mat herd_outputs_finish(herd_outputs *o);

#endif
