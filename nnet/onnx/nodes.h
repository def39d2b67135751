/* The nodes that an exported output depends on, in a simpler form than a network's, and what is
 * known of their frames before the utterance's length is.
 *
 * Times are Kaldi's t. Those that move with the length are kept as offsets from `end`, the time of
 * the last output frame.
 *
 * Call order: herd_onnx_nodes_new, herd_onnx_find_spans, herd_onnx_find_frames and, for streaming,
 * herd_onnx_plan_stream. Each fills in its part of herd_onnx_node. */
#ifndef HERD_ONNX_NODES_H
#define HERD_ONNX_NODES_H

#include "model/nnet.h"

/* A bound that no time reaches. */
enum { HERD_ONNX_UNBOUNDED = 1 << 29 };

/* A node cannot be computed outside the times from `first` to end + `last`. If the span is exact,
 * it can be computed at all of them. */
typedef struct {
    int first, last;
    bool exact;
} herd_onnx_span;

/* The times first, first + step and so on, up to end + `last`, or up to `last` if they are fixed. A
 * step of 0 means one time. */
typedef struct {
    int first, step, last;
    bool fixed;
} herd_onnx_frames;

typedef HERD_LIST(herd_tap) herd_taps;

typedef struct {
    const char *name;
    int dim;
    enum { HERD_ONNX_FEATURES, HERD_ONNX_IVECTOR, HERD_ONNX_COMPUTED } role;
    herd_descriptor input;
    const herd_component
        *c; /* NULL if the value is `dim` columns of the input, from `column` on. */
    int column;
    /* A component that reads a window of frames has taps, and its input is then one plain node. The
     * taps count from the time rounded down to a multiple of `round`. Statistics have optional taps
     * alone, at each multiple of `period`; for other components that is 0. */
    herd_taps taps;
    int round, period;
    int group;         /* -1 if the output does not depend on the node. */
    bool read_delayed; /* A node of its own group reads it at another time. */

    herd_onnx_span span;

    /* The frames that are computed. They cover all that the output uses, and may have others, whose
     * values are finite and never matter. */
    herd_onnx_frames frames;
    bool read_outside; /* The output, or a node of another group, reads it. */

    /* A call of a streaming graph computes the frames from `start` after the time of its first
     * input frame, and keeps `history` frames for the next call. */
    int start, history;
} herd_onnx_node;

/* One node, or all those of a recurrence, which then share their frames. */
typedef struct {
    herd_ints members;
    int delay; /* The greatest common divisor of a recurrence's offsets, with their sign; or 0. */
} herd_onnx_group;

typedef struct {
    herd_ctx *cx;
    HERD_LIST(herd_onnx_node) nodes;   /* Descriptors refer to these by number. */
    HERD_LIST(herd_onnx_group) groups; /* Each reads only earlier ones. The last is the output. */
    int output;
} herd_onnx_nodes;

herd_onnx_nodes herd_onnx_nodes_new(herd_ctx *cx, const herd_nnet *net, int output);

/* `input` is the span of the features. */
void herd_onnx_find_spans(herd_onnx_nodes *all, herd_onnx_span input);
herd_onnx_span herd_onnx_span_of(const herd_onnx_nodes *all, const herd_desc *d);

/* A stream has no end in sight, so its nodes' frames are not cut off where their spans end. */
void herd_onnx_find_frames(herd_onnx_nodes *all, herd_onnx_frames output, bool streaming);

typedef struct {
    int multiple;  /* The frames of a chunk must be a multiple of this. */
    int padding;   /* The first chunk is extended by this many copies of its first frame. */
    int lookahead; /* The outputs of a call lag its inputs by this many frames. */
} herd_onnx_stream;

/* Fails, naming the node, if the network cannot run chunk by chunk. */
herd_onnx_stream herd_onnx_plan_stream(herd_onnx_nodes *all);

/* Helpers for the files that implement the above. */

/* The node that a forwarding descriptor reads and its offset, or -1 if it is more than an Offset.
 */
int herd_onnx_plain_read(const herd_desc *d, int *offset);
/* Calls visit for each node that `node` reads when it is computed at `frames`. */
typedef void herd_onnx_read_visitor(void *arg, int source, herd_onnx_frames frames,
                                    bool by_replace_index);
void herd_onnx_visit_reads(const herd_onnx_node *node, herd_onnx_frames frames,
                           herd_onnx_read_visitor *visit, void *arg);

static inline int herd_onnx_gcd(int a, int b) {
    return b ? herd_onnx_gcd(b, a % b) : a < 0 ? -a : a;
}

static inline int herd_onnx_round_down(int t, int multiple) {
    return t - (t % multiple + multiple) % multiple;
}

#endif
