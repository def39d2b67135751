/* What an example's supervision says of each frame, whatever its form. */
#ifndef HERD_INFER_LABELS_H
#define HERD_INFER_LABELS_H

#include "egs/eg.h"
#include "egs/loader.h"

typedef struct {
    int row; /* Time-major. */
    int label;
    float weight;
} herd_label;

typedef HERD_LIST(herd_label) herd_labels;

/* The labels of one output of `batch`, which describes the joined example `eg`: the elements of its
 * targets, the posteriors of its chain FST or, where that is generic, its alignment. */
herd_labels herd_labels_of(herd_ctx *cx, const herd_eg *eg, const herd_batch *batch, int io_index);

#endif
