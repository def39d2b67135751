/* Sums and products. */
#ifndef HERD_OPS_DEFS_LINEAR_H
#define HERD_OPS_DEFS_LINEAR_H

#include "ops/view.h"

/* c = scale * factor * a * b + add + bias, with a and b perhaps transposed. `factor` (one float),
 * `add` (which may be c) and `bias` (a row) are optional. */
typedef struct {
    herd_view c, a, b, add, bias, factor;
    float scale;
    bool a_transposed, b_transposed;
    bool exact;   /* Full FP32 in every precision mode. */
    bool rectify; /* Then c = max(c, 0). */
} herd_gemm_op;

/* y = x. */
typedef struct {
    herd_view y;
    herd_mix x;
} herd_gather_op;

/* y = a * b, element by element. */
typedef struct {
    herd_view y;
    herd_mix a, b;
} herd_multiply_op;

/* y[r][c] = (x[r][c] * scale[c] + offset[c]) * mask[r % mask.rows][c] + add[r][c]. All but x are
 * optional. */
typedef struct {
    herd_view y, scale, offset;
    herd_mix x;
    herd_view mask;
    herd_mix add;
} herd_scale_cols_op;

/* sums[c] (+)= factor * the sum of x's column c. The factor is optional. */
typedef struct {
    herd_view sums, factor;
    herd_mix x;
    bool accumulate;
} herd_sum_cols_op;

#endif
