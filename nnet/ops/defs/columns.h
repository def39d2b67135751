/* Moving and merging the columns of each row. */
#ifndef HERD_OPS_DEFS_COLUMNS_H
#define HERD_OPS_DEFS_COLUMNS_H

#include "ops/scalar.h"

typedef enum { HERD_MERGE_SUM, HERD_MERGE_NORM, HERD_MERGE_MAX } herd_merger;

/* Columns come in runs of `run`. Run i of y merges runs map[map[i]] to map[map[i + 1] - 1] of x,
 * element by element, and is zero if there are none. */
typedef struct {
    herd_view y, map;
    herd_mix x;
    int run;
    herd_merger how;
} herd_merge_cols_op;

HERD_INLINE float herd_merge(herd_merger how, float so_far, float x, bool first) {
    if (how == HERD_MERGE_MAX)
        return first || x > so_far ? x : so_far;
    return so_far + (how == HERD_MERGE_NORM ? x * x : x);
}

HERD_INLINE float herd_merged(herd_merger how, float so_far) {
    return how == HERD_MERGE_NORM ? sqrtf(so_far) : so_far;
}

/* The derivative of a norm or maximum of single columns; `map` lists the columns of y that each of
 * x went into. That of a sum is another sum. */
typedef struct {
    herd_view dx, y, map;
    herd_mix x, dy;
    herd_merger how;
} herd_merge_cols_back_op;

HERD_INLINE float herd_merge_slope(herd_merger how, float x, float y) {
    return how == HERD_MERGE_MAX ? (x == y ? 1.0F : 0.0F) : y > 0 ? x / y : 0;
}

/* y (+)= factor * x', in FP32. The factor is optional. */
typedef struct {
    herd_view y, x, factor;
    bool accumulate;
} herd_transpose_op;

#endif
