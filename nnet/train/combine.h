/* Choosing the best average of the last models of a run, for any objective. */
#ifndef HERD_TRAIN_COMBINE_H
#define HERD_TRAIN_COMBINE_H

#include "egs/filter.h"
#include "train/evaluate.h"

typedef HERD_LIST(const herd_batch *) herd_batches;

/* All minibatches of a filter, kept in its context. Fails if there are none. */
herd_batches herd_batches_load(herd_filter *egs);
/* Scores all the batches, and returns the totals in cx. */
herd_scores herd_evaluate_batches(herd_evaluator *e, herd_ctx *cx, herd_batches batches);

/* Replaces the net's statistics by those of a forward pass over the batches. For chain examples
 * the pass includes each output's `-xent` branch. The objective only names the outputs. */
void herd_recompute_stats(herd_dev *dev, herd_nnet *net, const herd_objective *objective,
                          herd_batches batches);

typedef struct {
    herd_strings models;        /* rxfilenames, newest first. */
    const char *moving_average; /* Unless NULL, one more model, which is scored alone. */
    const char *examples;       /* The name of the batches, for messages. */
    herd_batches batches;
    int max_evaluations;
    bool batchnorm_test_mode, dropout_test_mode; /* While scoring. */
} herd_combination;

/* Scores the running means of the models, logs as nnet3-combine does, and returns the best mean
 * with its batch-norm statistics recomputed. `newest` is the first model, which the caller has
 * read; it becomes the mean of them all. */
herd_nnet *herd_combine(herd_ctx *cx, herd_dev *dev, herd_nnet *newest, herd_objective *objective,
                        const herd_combination *combination);

#endif
