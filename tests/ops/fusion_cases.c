/* Lists that herd_fuse rewrites, and near misses that it must leave alone. */
#include "tests/ops/twin.h"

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
