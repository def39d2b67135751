/* Sums and products. */
#ifndef HERD_OPS_DEFS_LINEAR_H
#define HERD_OPS_DEFS_LINEAR_H

#include "ops/step_control.h"

/* c = scale * factor * a * b + add + bias, with a and b perhaps transposed. `factor` (one float),
 * `add` (which may be c) and `bias` (a row) are optional. */
typedef struct {
    herd_view c, a, b, add, bias, factor;
    float scale;
    bool a_transposed, b_transposed;
    bool rectify; /* Then c = max(c, 0). */
} herd_gemm_op;

/* c = a * b + add, in full FP32 in every precision mode, for small matrices. Without a and b it
 * copies `add`. The optional `copy` has c's stride, and gets c in its own type. With an rng_key the
 * op is part of a constraint, and runs only if herd_constraint_due. */
typedef struct {
    herd_view c, a, b, add, copy;
    bool a_transposed, b_transposed;
    herd_rng_key rng_key;
    float chance;
} herd_exact_gemm_op;

HERD_INLINE bool herd_constraint_due(herd_rng_key rng_key, float chance) {
    const herd_control *control = (const herd_control *)rng_key.control.v;
    return !control || (control->constrain && herd_bernoulli(rng_key, chance));
}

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
