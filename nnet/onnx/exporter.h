/* What the files that build an exported graph share.
 *
 * Every node's value is a tensor [batch, frames, dim] over the node's own frames (nodes.h). A
 * reader turns its times into rows of that tensor and gathers them. The rows are clamped, which
 * repeats the edges of the features, and gives a finite value at any time that does not matter. */
#ifndef HERD_ONNX_EXPORTER_H
#define HERD_ONNX_EXPORTER_H

#include "onnx/graph.h"
#include "onnx/nodes.h"

/* Row i holds the time origin + first + i * step. The origin and the count are int64 scalars, and a
 * NULL origin is 0. */
typedef struct {
    const char *origin, *count;
    int first, step;
} herd_onnx_rows;

typedef struct {
    const char *tensor;
    herd_onnx_rows rows;
} herd_onnx_value;

/* The times in the int64 vector `base`, plus an offset. */
typedef struct {
    const char
        *base; /* NULL for the times of `rows`, which are then only made if they are needed. */
    herd_onnx_rows rows;
    int offset;
    const herd_onnx_frames *matter; /* If not NULL, only times among these frames matter. */
} herd_onnx_times;

typedef struct {
    int node;
    const char *base;
    int offset;
    const char *mask;
} herd_onnx_known_mask;

typedef struct {
    herd_ctx *cx;
    herd_onnx *g;
    herd_onnx_nodes all;
    herd_onnx_value *values; /* For each node. */
    const char *features;    /* The first input of features, whose shape gives the batch's. */
    int subsampling;
    const char *end; /* See herd_onnx_end. */
    HERD_LIST(herd_onnx_known_mask) masks;
    /* For streaming: the time of the chunk's first frame; that time less the padding of the first
     * chunk; and the number of the chunk's frames, with that padding. */
    const char *position, *origin, *chunk;
} herd_exporter;

/* times.c */

const char *herd_onnx_plus(herd_onnx *g, const char *x, int number);
/* The size of one axis, as a scalar. */
const char *herd_onnx_size(herd_onnx *g, const char *x, int axis);
const char *herd_onnx_slice(herd_onnx *g, const char *x, int axis, int first, int end);
/* The time of the utterance's last output frame. The first call adds an input to a streaming graph.
 */
const char *herd_onnx_end(herd_exporter *e);
/* The frames of the node that one run of the graph computes. */
herd_onnx_times herd_onnx_times_of(herd_exporter *e, const herd_onnx_node *node);
const char *herd_onnx_times_tensor(herd_exporter *e, herd_onnx_times times);
herd_onnx_times herd_onnx_shifted(herd_onnx_times times, int offset);
herd_onnx_times herd_onnx_rounded(herd_exporter *e, herd_onnx_times times, int multiple);
/* The times at which the arguments of a forwarding descriptor are read. */
herd_onnx_times herd_onnx_forwarded(herd_exporter *e, const herd_desc *d, herd_onnx_times times);
/* A mask of the times that leave this remainder. */
const char *herd_onnx_has_remainder(herd_exporter *e, herd_onnx_times times, int divisor,
                                    int remainder);
const char *herd_onnx_gather(herd_exporter *e, herd_onnx_value value, herd_onnx_times times);
/* For each time t, the sum of the value's rows from t + first to t + last. */
const char *herd_onnx_window_sums(herd_exporter *e, herd_onnx_value value, herd_onnx_times times,
                                  int first, int last);
/* Repeats x, which is a scalar or has `dim` values, over the batch and `frames` frames. */
const char *herd_onnx_expand(herd_exporter *e, const char *x, const char *frames, int dim);

/* masks.c. A mask is a vector of bools, with one for each time. NULL is true throughout. */

/* Whether a part of a descriptor can be computed. */
const char *herd_onnx_defined(herd_exporter *e, const herd_desc *d, herd_onnx_times times);
/* The frames of a statistics node's input that its windows add up. */
const char *herd_onnx_counted(herd_exporter *e, const herd_onnx_node *node, herd_onnx_times times);
/* The mask as [1, frames, 1]. */
const char *herd_onnx_mask_frames(herd_onnx *g, const char *mask);
/* The frames of x where the mask is true, and otherwise those of `other`, or zeros if that is NULL.
 */
const char *herd_onnx_select(herd_onnx *g, const char *mask, const char *x, const char *other);

/* descriptors.c */

int herd_onnx_part_dim(const herd_exporter *e, const herd_desc *part);
const char *herd_onnx_part(herd_exporter *e, const herd_desc *part, herd_onnx_times times);
/* Appends the columns of the tensors. */
const char *herd_onnx_append(herd_onnx *g, herd_strings tensors);
const char *herd_onnx_scaled(herd_onnx *g, const char *x, float scale);
/* a + b, or the one that is not NULL. */
const char *herd_onnx_sum(herd_onnx *g, const char *a, const char *b);

/* node_values.c */

/* The weights of a node whose component is an affine function of its input, or NULL. */
const herd_mat *herd_onnx_weights(const herd_onnx_node *node);
/* x times the transpose of some columns of the weights. */
const char *herd_onnx_product(herd_onnx *g, const char *x, herd_mat weights, int column,
                              int columns);
/* The bias of an affine node, plus the products of the parts of its input that `left_out` does not
 * mark. That may be NULL, and so is the result if there is nothing to add. */
const char *herd_onnx_affine(herd_exporter *e, const herd_onnx_node *node, const bool *left_out);
/* Computes a node that is not affine from its whole input, frame by frame, in the graph g. */
const char *herd_onnx_apply(herd_exporter *e, herd_onnx *g, const herd_onnx_node *node,
                            herd_strings parts);
/* Computes a node that lies on no recurrence. */
const char *herd_onnx_compute(herd_exporter *e, const herd_onnx_node *node);
/* Records the new frames of a node as its value. For streaming, it puts the node's history before
 * them, and adds the output that carries it on. */
void herd_onnx_set_value(herd_exporter *e, int number, const char *tensor);
/* The input that holds a node's history. */
const char *herd_onnx_state_name(herd_exporter *e, const herd_onnx_node *node);

/* components.c and windows.c */

const char *herd_onnx_component(herd_onnx *g, const herd_component *c, const char *x);
const char *herd_onnx_window_component(herd_exporter *e, const herd_onnx_node *node);

/* recurrence.c */

void herd_onnx_recurrence(herd_exporter *e, const herd_onnx_group *group);

#endif
