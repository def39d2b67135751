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

/* A BatchNorm whose blocks are the heights of a convolution, and the ReLU before it. */
TWIN_CASE(fused_blocks_and_relu) {
    enum { BLOCKS = 3 };
    if (!t->rows || !t->cols)
        return;
    int block = herd_round_up(t->cols / BLOCKS + 1, 4), cols = BLOCKS * block;
    herd_view x, dy, between, *packed[] = {&x, &dy, &between};
    for (int i = 0; i < HERD_LEN(packed); i++) {
        *packed[i] = herd_buffer_new(t->p, HERD_SCRATCH, herd_dev_type(t->p->dev), t->rows, cols);
        if (packed[i] != &between)
            HERD_EMIT(t->p, gather, *packed[i], herd_mix_of(twin_in(t, t->rows, cols)));
    }
    herd_view floats = twin_random(t, HERD_F32, 4, block, -1, 1);
    HERD_EMIT(t->p, batch_norm_back, .dx = herd_with_width(between, block),
              .means = herd_rows(floats, 0, 2),
              .in = {.transform = herd_rows(floats, 2, 2),
                     .x = herd_mix_of(herd_with_width(x, block)),
                     .dy = herd_mix_of(herd_with_width(dy, block))});
    herd_view repair_sign = twin_random(t, HERD_F32, 1, cols, -1, 1);
    HERD_EMIT(t->p, activate_back, twin_out(t, t->rows, cols), x, repair_sign, herd_mix_of(between),
              HERD_RELU, 0.3F);
    HERD_EMIT(t->p, square_stats, twin_random(t, HERD_F64, HERD_SQUARE_STATS, cols, 1, 5),
              herd_mix_of(between), RNG_KEY, 0.75F);
    t->fused = 3;
}

TWIN_CASE(fused_relu_statistics) {
    if (!t->rows)
        return;
    herd_mix x = herd_mix_of(twin_random(t, herd_dev_type(t->p->dev), t->rows, t->cols, -1, 2));
    HERD_EMIT(t->p, value_stats, .stats = STATS(HERD_VALUE_STATS), .y = x, .f = HERD_RELU,
              .rng_key = herd_program_rng_key(t->p, 1), .chance = 0.5F);
    HERD_EMIT(t->p, batch_moments, .transform = FLOATS(2), .x = x, .rms = 1, .epsilon = 0.1F);
    t->fused = 1;
}

/* The derivative of a layer with a bypass, whose reader splices two frames. */
TWIN_CASE(fused_bypass_derivative) {
    int late = t->rows / 4, rows = t->rows - late;
    herd_view x = IN, dy = herd_scratch(t->p, t->rows, t->cols), means = FLOATS(2);
    herd_mix sum = herd_mix_scaled(herd_mix_of(IN), 0.66F);
    t->scaled = true;
    for (int tap = 0; tap < 2; tap++)
        herd_mix_place(t->p, &sum, herd_mix_of(twin_in(t, rows, t->cols)), tap * late, 0);
    t->scaled = false;
    herd_batch_inputs in = {.transform = FLOATS(2), .x = herd_mix_of(x), .dy = herd_mix_of(dy)};
    in.mask = FLOATS(5);
    HERD_EMIT(t->p, gather, dy, sum);
    HERD_EMIT(t->p, batch_slopes, .means = means, .in = in, .rms = 1);
    keep(t, dy);
    t->fused = t->rows && t->cols ? 2 : 0;
}

TWIN_CASE(fused_normalize_and_relu) {
    herd_view x = IN, between = herd_scratch(t->p, t->rows, t->cols), repair_sign = FLOATS(1);
    HERD_EMIT(t->p, normalize_back, .dx = between, .x = herd_mix_of(x), .dy = MIX, .rms = 1);
    HERD_EMIT(t->p, activate_back, .dx = OUT, .y = x, .dy = herd_mix_of(between), .f = HERD_RELU,
              .repair_sign = repair_sign, .repair = 0.3F);
    keep(t, between);
    t->fused = t->rows && t->cols ? 2 : 0;
}

/* A sum that reads other rows of the truncated derivative must stay apart. */
TWIN_CASE(fused_truncation) {
    for (int shift = 0; t->rows > 1 && t->cols > 1 && shift < 2; shift++) {
        herd_view dx = herd_scratch(t->p, t->rows, t->cols), times = twin_ints(t, 1, 1, 20);
        herd_view part = herd_cols(herd_rows(dx, shift, t->rows - shift), 1, t->cols - 1);
        HERD_EMIT(t->p, truncate, .dx = dx, .times = times, .dy = MIX, .scale = 0.9F, .clip = 1e3F,
                  .zero = 1e3F, .interval = 4, .delay = 1);
        herd_mix sum = herd_mix_of(IN);
        herd_mix_place(t->p, &sum, herd_mix_of(part), 0, 0);
        HERD_EMIT(t->p, gather, OUT, sum);
        t->fused = 3;
    }
}
