/* Ops that work on the frames of a minibatch. */
#include "tests/ops/compare_ops.h"

TWIN_CASE(gemm) {
    int rows = HERD_MIN(t->rows, 200), cols = HERD_MIN(t->cols, 300), depth = (rows + cols) / 3;
    for (int form = 0; form < 8; form++) {
        bool at = form & 1, bt = form & 2, accumulate = twin_pick(t, 2);
        herd_type type = form & 4 ? HERD_F32 : herd_dev_type(t->p->dev);
        herd_gemm_op op = {.a_transposed = at, .b_transposed = bt, .rectify = !twin_pick(t, 3)};
        op.scale = twin_pick(t, 2) ? 1 : -0.5F;
        op.a = twin_in(t, at ? depth : rows, at ? rows : depth);
        op.b = twin_in(t, bt ? cols : depth, bt ? depth : cols);
        op.c = twin_random(t, type, rows, cols, accumulate ? -1 : NAN, 1);
        if (accumulate || twin_pick(t, 2))
            op.add = accumulate ? op.c : twin_random(t, type, rows, cols, -1, 1);
        if (twin_pick(t, 2))
            op.bias = twin_random(t, type, 1, cols, -1, 1);
        if (twin_pick(t, 2))
            op.factor = twin_float(t, 0.3F);
        herd_emit(t->p, HERD_OP_gemm, &op);
    }
}

TWIN_CASE(deep_gemm) {
    int depth = 1024 + 4 * t->rows, rows = HERD_MIN(t->rows, 21), cols = HERD_MIN(t->cols, 150);
    herd_view c = twin_random(t, HERD_F32, rows, cols, -1, 1);
    HERD_EMIT(t->p, gemm, c, twin_in(t, depth, rows), twin_in(t, depth, cols), .add = c,
              .factor = twin_float(t, 0.3F), .scale = -0.5F, .a_transposed = true);
}

TWIN_CASE(exact_gemm) {
    int rows = HERD_MIN(t->rows, 80);
    herd_view a = FLOATS(rows), c = twin_random(t, HERD_F32, rows, rows, NAN, NAN);
    HERD_EMIT(t->p, exact_gemm, c, a, a, .b_transposed = true);
    t->slack = t->p->dev->precision == HERD_PRECISION_FP32 ? 1 : 0.005F;
}

TWIN_CASE(linear) {
    herd_view x = IN;
    HERD_EMIT(t->p, gather, OUT, MIX);
    HERD_EMIT(t->p, gather, OUT, herd_mix_zero(t->rows, t->cols));
    HERD_EMIT(t->p, multiply, x, herd_mix_of(x), MIX);
    HERD_EMIT(t->p, scale_cols, OUT, FLOATS(1), FLOATS(1), MIX);
    HERD_EMIT(t->p, scale_cols, OUT, FLOATS(1), .x = MIX, .mask = FLOATS(3), .add = MIX);
    HERD_EMIT(t->p, sum_cols, FLOATS(1), twin_float(t, 0.5F), MIX, true);
    HERD_EMIT(t->p, sum_cols, FLOATS(1), .x = MIX);
}

TWIN_CASE(activation) {
    for (herd_activation f = HERD_RELU; f <= HERD_TANH; f++) {
        HERD_EMIT(t->p, activate, OUT, MIX, f);
        HERD_EMIT(t->p, activate_back, OUT, IN, f == HERD_TANH ? (herd_view){0} : FLOATS(1), MIX, f,
                  0.3F);
    }
}

TWIN_CASE(activation_stats) {
    herd_view empty = twin_random(t, HERD_F64, HERD_VALUE_STATS, t->cols, 0, 0);
    HERD_EMIT(t->p, value_stats, empty, MIX, HERD_RELU, RNG_KEY, 0);
    HERD_EMIT(t->p, value_stats, STATS(HERD_VALUE_STATS), MIX, HERD_SIGMOID, RNG_KEY, 0.5F);
    HERD_EMIT(t->p, square_stats, STATS(HERD_SQUARE_STATS), MIX, RNG_KEY, 0.75F);
}

TWIN_CASE(self_repair_mask) {
    HERD_EMIT(t->p, self_repair_mask, FLOATS(2), STATS(2), STATS(2), STATS(1), {0.7F, 0.9F}, 1.3F,
              0, 0.5F, t->cols % 2 ? t->cols : t->cols / 2, twin_pick(t, 2), RNG_KEY);
}

TWIN_CASE(dropout) {
    HERD_EMIT(t->p, dropout, OUT, twin_float(t, 0.3F), MIX, RNG_KEY, 5, false);
    HERD_EMIT(t->p, dropout, OUT, twin_float(t, 0.5F), MIX, RNG_KEY, 0, true);
}

TWIN_CASE(normalize) {
    for (int extra = 0; extra <= (t->cols > 0); extra++) {
        HERD_EMIT(t->p, normalize, twin_out(t, t->rows, t->cols + extra), MIX, 0.5F);
        HERD_EMIT(t->p, normalize_back, OUT, MIX, twin_mix(t, t->rows, t->cols + extra), 0.5F);
    }
    HERD_EMIT(t->p, normalize_back, OUT, herd_mix_zero(t->rows, t->cols), MIX, 1);
}

TWIN_CASE(log_softmax) {
    herd_view y = twin_random(t, herd_dev_type(t->p->dev), t->rows, t->cols, -8, 0);
    HERD_EMIT(t->p, log_softmax, OUT, herd_mix_scaled(MIX, 60));
    HERD_EMIT(t->p, log_softmax_back, OUT, y, MIX);
    t->slack = 4;
}

TWIN_CASE(batch_norm) {
    HERD_EMIT(t->p, batch_moments, FLOATS(2), STATS(HERD_MOMENTS), MIX, 0.5F, 1e-2F);
    HERD_EMIT(t->p, batch_moments, FLOATS(2), STATS(HERD_MOMENTS), .rms = 1, .epsilon = 1e-2F);
    for (int fused = 0; fused < 2; fused++) {
        herd_view none = {0};
        herd_batch_inputs in = {FLOATS(2), fused ? FLOATS(3) : none, herd_mix_of(IN), MIX};
        HERD_EMIT(t->p, batch_slopes, FLOATS(2), in, 0.5F);
        HERD_EMIT(t->p, batch_norm_back, OUT, FLOATS(2), in, fused, fused ? FLOATS(1) : none,
                  fused ? STATS(HERD_SQUARE_STATS) : none, RNG_KEY, 0.3F, 0.75F);
    }
}

TWIN_CASE(lstm) {
    int rows = HERD_MIN(t->rows, 300), width = HERD_GATES * t->cols + 3 * twin_pick(t, 2);
    if (t->cols == 0)
        return;
    herd_lstm_inputs in = {FLOATS(3),
                           FLOATS(HERD_GATES),
                           twin_mix(t, rows, width),
                           twin_mix(t, rows, 2 * t->cols),
                           {0.1F, 0.2F, 0.3F, 0.4F, 0.5F}};
    HERD_EMIT(t->p, lstm, twin_out(t, rows, 2 * t->cols), in.peepholes, in.x);
    HERD_EMIT(t->p, lstm_back, twin_out(t, rows, width), in);
    HERD_EMIT(t->p, lstm_learn, FLOATS(3), STATS(HERD_LSTM_STATS), in);
}

TWIN_CASE(truncate) {
    herd_view tally = twin_ints(t, 1, HERD_ROW_TALLIES, 5);
    float norm = sqrtf((float)t->cols);
    herd_view times = twin_ints(t, 1, t->rows % 3 ? 1 : 3, 20);
    HERD_EMIT(t->p, truncate, OUT, tally, times, MIX, 0.9F, norm, 0.6F * norm, 4, 2);
    HERD_EMIT(t->p, take_tally, twin_random(t, HERD_F64, 1, HERD_ROW_TALLIES, 0, 0), tally);
}

TWIN_CASE(score) {
    HERD_EMIT(t->p, score, twin_ints(t, t->rows, 4, 1), OUT, MIX, MIX, true);
    HERD_EMIT(t->p, score, twin_ints(t, t->rows, 4, 1), OUT, MIX, MIX, false);
    HERD_EMIT(t->p, score, twin_ints(t, t->rows, 4, 1), .y = MIX, .targets = MIX);
}

TWIN_CASE(expand) {
    herd_expand_op op = twin_sparse(t, t->rows, t->cols);
    op.y = OUT;
    herd_emit(t->p, HERD_OP_expand, &op);
}
