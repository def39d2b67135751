/* Making one example out of the parts of a minibatch. */
#ifndef HERD_EGS_JOIN_H
#define HERD_EGS_JOIN_H

#include "egs/eg.h"

/* The positions of an example's io, in the order that they have once it is merged: the inputs and
 * frame-level outputs by name, and then the chain outputs. */
void herd_merged_order(const herd_eg *eg, int *order);
/* The supervision that all parts have at one position, as one. It borrows each part's FST. */
herd_supervision herd_gather_supervision(herd_ctx *cx, herd_eg *minibatch, int position);
/* Gives the minibatch its io, and returns its parts to their pool. */
void herd_join(herd_ctx *cx, herd_eg *minibatch);

#endif
