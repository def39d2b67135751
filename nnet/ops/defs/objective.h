/* Frame-level objectives. */
#ifndef HERD_OPS_DEFS_OBJECTIVE_H
#define HERD_OPS_DEFS_OBJECTIVE_H

#include "ops/view.h"

/* What the host learns about one row. */
typedef struct {
    float objective;
    float weight; /* The sum of the targets. */
    int label;    /* The first largest target. */
    int guess;    /* The first largest output. */
} herd_row_score;

/* Scores y against the targets: their dot product, or -|targets - y|^2 / 2. `scores` has a
 * herd_row_score in each row. The derivative dy is optional. */
typedef struct {
    herd_view scores, dy;
    herd_mix y, targets;
    bool quadratic;
} herd_score_op;

/* log_softmax of x, its linear score, and log_softmax_back of the targets. x and dx have whole rows
 * of one type, and the targets have whole rows of F32. */
typedef struct {
    herd_view scores, dx, x, targets;
} herd_cross_entropy_op;

/* y = the sparse matrix whose row r is entries[starts[r] .. starts[r + 1]); each entry is a column
 * and a float. */
typedef struct {
    herd_view y, starts, entries;
} herd_expand_op;

typedef struct {
    int col;
    float value;
} herd_sparse_entry;

#endif
