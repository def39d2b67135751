/* Computes one output of a network, and brings it back to the host. */
#ifndef HERD_INFER_OUTPUTS_H
#define HERD_INFER_OUTPUTS_H

#include "train/engine.h"

typedef struct herd_outputs herd_outputs;

/* Set the net's test modes first. NULL, and a failure, unless `name` is an output node. */
herd_outputs *herd_outputs_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net, const char *name);
herd_engine *herd_outputs_engine(const herd_outputs *o);

/* The stream of the batch that has the output's name; -1 and a failure if there is none. */
int herd_outputs_io(const herd_outputs *o, const herd_batch *batch);
/* The output at the frames of that stream, whose own width and values do not matter. The rows are
 * time-major, and last until the next step. Empty on failure. */
herd_mat herd_outputs_of(herd_outputs *o, const herd_batch *batch);
/* The same for a step whose inputs the caller has filled, after herd_engine_begin. */
herd_mat herd_outputs_finish(herd_outputs *o);

#endif
