/* Turns den.fst into the tables that the denominator's ops work on, and emits those ops.
 *
 * Call order: herd_den_graph_new once, then herd_emit_denominator for each program. */
#ifndef HERD_TRAIN_CHAIN_DENOMINATOR_H
#define HERD_TRAIN_CHAIN_DENOMINATOR_H

#include "fst/fst.h"
#include "program/program.h"

/* The tables live on the device as long as cx. Their `pdfs` is the FST's highest label, and outputs
 * beyond it have no share in the denominator. Fails unless the FST is a graph of probabilities
 * without epsilons. */
herd_den_graph herd_den_graph_new(herd_ctx *cx, herd_dev *dev, const herd_fst *fst);

/* Appends the op for an output y, which has at least the graph's pdfs, and returns its
 * arguments. */
herd_denominator_op herd_emit_denominator(herd_program *p, const herd_den_graph *graph, herd_view y,
                                          int sequences, float leak, bool backward);

#endif
