/* The chain objective, lattice-free MMI (Povey et al., 2016): the log-probability of each output's
 * supervision, less that of a denominator graph. */
#ifndef HERD_TRAIN_CHAIN_OBJECTIVE_H
#define HERD_TRAIN_CHAIN_OBJECTIVE_H

#include "base/options.h"
#include "train/objective.h"

typedef struct {
    const char *graph; /* The rxfilename of den.fst. */
    /* As in Kaldi's chain2 scripts: `graph` is a folder, a minibatch's key names a language L, and
     * its `output` is scored at the node output-L against L.den.fst. */
    bool by_language;
    float l2, xent, leak, out_of_range;
    bool apply_deriv_weights;
    float lwf_scale, lwf_den_scale; /* Refused unless 0. */
} herd_chain_settings;

/* Kaldi's defaults, and the rows for the flags that all chain programs have. */
herd_chain_settings herd_chain_defaults(void);
herd_opt herd_chain_options(herd_ctx *cx, herd_chain_settings *settings);

/* Loads the graph onto the device, which must outlive cx. Engines on one thread may share the
 * result. Its report counts the minibatches that were skipped since the last one. */
herd_objective *herd_chain_objective(herd_ctx *cx, herd_dev *dev,
                                     const herd_chain_settings *settings);

/* Logs scores as nnet3-chain-compute-prob does. */
void herd_log_chain_scores(herd_ctx *cx, herd_scores scores);

#endif
