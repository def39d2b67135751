/* The stages after the last iteration: the combined model, and its priors. The functions are
 * called in the order of this file. */
#ifndef HERD_STEPS_TRAIN_FINALIZE_H
#define HERD_STEPS_TRAIN_FINALIZE_H

#include "steps/config/egs_dir.h"
#include "steps/train/checkpoint.h"

/* For a worker: writes the model that ends the training, and has the checkpointer score it. */
void herd_write_last_model(herd_ctx *parent, const herd_schedule *s, herd_dev *dev,
                           herd_checkpointer *checkpointer);

/* Whether the run ends by averaging the model's posteriors. */
bool herd_has_priors(const herd_train_options *opt);
/* For a worker: the last model's posteriors, summed over one job's examples. */
herd_dvec herd_sum_posteriors(herd_ctx *cx, const herd_schedule *s, herd_dev *dev, int job);
/* For the driver: writes the sum over all jobs and, for an acoustic model, final.mdl. */
void herd_write_priors(herd_ctx *parent, const herd_schedule *s, herd_vec sums);

#endif
