/* Which frames of a node can be computed from the input frames given, and what each then reads.
 * All sequences of a minibatch share one time structure, so this is about time alone.
 *
 * Call order: herd_computable_new, herd_computable_add_input for every input frame, then any
 * queries. */
#ifndef HERD_MODEL_COMPUTABLE_H
#define HERD_MODEL_COMPUTABLE_H

#include "model/nnet.h"

typedef struct herd_computable herd_computable;

/* Starts with no input frames. Failures go to cx, after which nothing is computable. */
herd_computable *herd_computable_new(herd_ctx *cx, const herd_nnet *net);
/* Supplies one frame of an input node. Supply all before asking anything. */
void herd_computable_add_input(herd_computable *r, int node, int t);

bool herd_node_is_computable(herd_computable *r, int node, int t);
/* Whether the descriptor of a component or output node has a value at t. */
bool herd_descriptor_is_computable(herd_computable *r, int node, int t);
/* Marks a frame, for the caller's own walks. False if it was marked already. */
bool herd_computable_mark(herd_computable *r, int node, int t);

/* The frames of its descriptor that frame t of a computable node uses. Valid until the next
 * call. */
herd_ints herd_computable_taps(herd_computable *r, int node, int t);

/* One summand of a descriptor's value: `scale` times columns [from, from + dim) of frame t of an
 * input or component node, at column `col`. Node -1 is the constant `scale`. */
typedef struct {
    const herd_desc *leaf;
    int node, t, from, col, dim;
    float scale;
} herd_summand;
typedef HERD_LIST(herd_summand) herd_summands;

/* The summands at a t that can be gathered. Valid until the next call. */
herd_summands herd_computable_summands(herd_computable *r, int node, int t);

/* The frames of `input` that `output` needs on each side, and the period with which the network's
 * structure repeats in time. False, with only *modulus set, unless the network has those two nodes
 * and, if it has more inputs, an `ivector`. */
bool herd_nnet_context(herd_ctx *cx, const herd_nnet *net, int *left, int *right, int *modulus);
/* What to tell the user when herd_nnet_context returns false. */
#define HERD_NOT_SIMPLE \
    "the network needs an output node `output` and an input node `input`, and `ivector` among " \
    "any other inputs"

typedef struct {
    int left, right;
    bool any_length; /* Otherwise the shortest utterances lack frames, as an x-vector's do. */
} herd_context;

/* The same context for every `step`th frame of any output node, in a network with one or more
 * inputs of features. It is wider only where Kaldi's would not serve even a long utterance. */
herd_context herd_output_context(herd_ctx *cx, const herd_nnet *net, int output, int step);

#endif
