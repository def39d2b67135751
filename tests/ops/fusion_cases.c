/* Lists that herd_fuse rewrites, and near misses that it must leave alone. */
#include "tests/ops/compare_ops.h"

static herd_view product(twin *t) {
    herd_view y = herd_scratch(t->p, t->rows, t->cols);
    HERD_EMIT(t->p, gemm, y, twin_in(t, t->rows, 9), twin_in(t, t->cols, 9),
              .bias = twin_in(t, 1, t->cols), .scale = 1, .b_transposed = true);
    return y;
}

static void keep(twin *t, herd_view result) {
    HERD_EMIT(t->p, gather, twin_out(t, result.rows, result.cols), herd_mix_of(result));
}

TWIN_CASE(fused_relu) {
    herd_view y = herd_scratch(t->p, t->rows, t->cols);
    HERD_EMIT(t->p, activate, y, herd_mix_of(product(t)), HERD_RELU);
    keep(t, y);
    t->fused = t->rows && t->cols ? 2 : 0;
}

TWIN_CASE(relu_of_a_shared_product) {
    herd_view x = product(t), y = herd_scratch(t->p, t->rows, t->cols);
    HERD_EMIT(t->p, activate, y, herd_mix_of(x), HERD_RELU);
    keep(t, y);
    keep(t, x);
    t->fused = 4;
}

/* ReLU, BatchNorm, dropout and a bypass, as a TDNN-F layer has them. */
TWIN_CASE(fused_factorised_layer) {
    herd_program *p = t->p;
    herd_view x = IN, transform = FLOATS(2), mask = FLOATS(3), steps[4];
    for (int i = 0; i < HERD_LEN(steps); i++)
        steps[i] = herd_scratch(p, t->rows, t->cols);
    HERD_EMIT(p, scale_cols, steps[0], herd_rows(transform, 0, 1), herd_rows(transform, 1, 1),
              herd_mix_of(x));
    HERD_EMIT(p, scale_cols, steps[1], .x = herd_mix_of(steps[0]), .mask = mask);
    herd_mix sum = herd_mix_scaled(herd_mix_of(IN), 0.66F);
    herd_mix_place(p, &sum, herd_mix_of(steps[1]), 0, 0);
    HERD_EMIT(p, gather, OUT, sum);

    herd_view means = herd_scratch_of(p, HERD_F32, 2, t->cols);
    herd_batch_inputs in = {transform, .x = herd_mix_of(x), .dy = herd_mix_of(steps[2])};
    HERD_EMIT(p, scale_cols, steps[2], .x = MIX, .mask = mask);
    HERD_EMIT(p, batch_slopes, means, in, 1);
    HERD_EMIT(p, batch_norm_back, steps[3], means, in);
    HERD_EMIT(p, activate_back, OUT, x, FLOATS(1), herd_mix_of(steps[3]), HERD_RELU, 0.3F);
    HERD_EMIT(p, square_stats, STATS(HERD_SQUARE_STATS), herd_mix_of(steps[3]), RNG_KEY, 0.75F);
    t->fused = t->rows && t->cols ? 3 : 0;
}
