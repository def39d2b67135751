/* Ops on small matrices, with results that were worked out by hand. Ops that are not here are held
 * to Kaldi by tests/programs/parity. */
#include "tests/ops/compare_ops.h"

#define GIVEN(rows, cols, ...) twin_values(t, HERD_F32, rows, cols, (const float[]){__VA_ARGS__})
#define EXPECT(rows, cols, ...) twin_expect(t, rows, cols, (const float[]){__VA_ARGS__})
#define X GIVEN(2, 2, 1, -2, 3, 4)
#define Y GIVEN(2, 2, 5, 6, -7, 0.5F)

TWIN_CASE(known_linear) {
    herd_mix x = herd_mix_of(X), y = herd_mix_of(Y), sum = herd_mix_scaled(x, 2);
    herd_mix_place(t->p, &sum, herd_mix_of(GIVEN(1, 1, 10)), 1, 1);
    HERD_EMIT(t->p, gather, .y = EXPECT(2, 2, 2, -4, 6, 18), .x = sum);
    HERD_EMIT(t->p, multiply, .y = EXPECT(2, 2, 5, -12, -21, 2), .a = x, .b = y);
    HERD_EMIT(t->p, gemm, .c = EXPECT(2, 2, 39, 9, -25, 39), .a = X, .b = Y, .scale = 2,
              .bias = GIVEN(1, 2, 1, -1));
    HERD_EMIT(t->p, gemm, .c = EXPECT(2, 2, 0, 7.5F, 0, 0), .a = X, .a_transposed = true, .b = Y,
              .scale = 1, .rectify = true);
    HERD_EMIT(t->p, scale_cols, .y = EXPECT(2, 2, 8, 2, 0, 4.5F), .x = x,
              .scale = GIVEN(1, 2, 2, 3), .offset = GIVEN(1, 2, 1, -2),
              .mask = GIVEN(2, 2, 1, 0.5F, 1, 0.4F), .add = y);
    HERD_EMIT(t->p, sum_cols, .sums = EXPECT(1, 2, 2, 1), .factor = twin_float(t, 0.5F), .x = x);
    HERD_EMIT(t->p, transpose, .y = EXPECT(2, 2, 1, 3, -2, 4), .x = X);
}

TWIN_CASE(known_nonlinear) {
    herd_mix x = herd_mix_of(X), logs = herd_mix_of(GIVEN(1, 2, 0, logf(3)));
    HERD_EMIT(t->p, activate, .y = EXPECT(2, 2, 1, 0, 3, 4), .x = x, .f = HERD_RELU);
    HERD_EMIT(t->p, activate, .y = EXPECT(1, 2, 0.5F, 0.75F), .x = logs, .f = HERD_SIGMOID);
    HERD_EMIT(t->p, activate, .y = EXPECT(1, 2, 0, 0.8F), .x = logs, .f = HERD_TANH);
    HERD_EMIT(t->p, activate_back, .dx = EXPECT(2, 2, 5, 0, -7, 0.5F), .y = X, .dy = herd_mix_of(Y),
              .f = HERD_RELU);
    HERD_EMIT(t->p, softmax, .y = EXPECT(1, 2, 0.25F, 0.75F), .x = logs);
    HERD_EMIT(t->p, log_softmax, .y = EXPECT(1, 2, logf(0.25F), logf(0.75F)), .x = logs);
    HERD_EMIT(t->p, normalize, .y = EXPECT(1, 2, 0.4F, -2.8F), .x = herd_mix_of(GIVEN(1, 2, 1, -7)),
              .rms = 2);
    /* The columns have means 2 and 1, and deviations 1 and 3. */
    HERD_EMIT(t->p, batch_moments, .transform = EXPECT(2, 2, 3, 1, -6, -1), .x = x, .rms = 3);
}
