/* Scoring a model on examples, without training it.
 *
 * Call order: set the net's test modes, herd_evaluator_new, herd_evaluator_add for each minibatch,
 * then herd_evaluator_take. */
#ifndef HERD_TRAIN_EVALUATE_H
#define HERD_TRAIN_EVALUATE_H

#include "train/engine.h"

typedef struct herd_evaluator herd_evaluator;

/* The purpose may be any but HERD_FOR_TRAINING. */
herd_evaluator *herd_evaluator_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                                   herd_objective *objective, herd_purpose purpose);
/* The engine's device net holds the model: upload it to score another of the same structure. */
herd_engine *herd_evaluator_engine(const herd_evaluator *e);

void herd_evaluator_add(herd_evaluator *e, const herd_batch *batch);
/* The totals, in cx, since the last call. Fails if one is not finite. */
herd_scores herd_evaluator_take(herd_evaluator *e, herd_ctx *cx);
/* Adds every minibatch of a loader, and takes the totals. */
herd_scores herd_evaluate(herd_evaluator *e, herd_ctx *cx, herd_loader *loader);

/* Logs frame-level scores as nnet3-compute-prob does. */
void herd_log_frame_scores(const herd_nnet *net, herd_scores scores, bool accuracy);

#endif
