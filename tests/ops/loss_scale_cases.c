/* Cases for operands that are stored with a loss scale. */
#include "tests/ops/compare_ops.h"

static herd_view derivative(twin *t, herd_view (*make)(twin *, int, int), int rows, int cols) {
    t->scaled = true;
    herd_view view = make(t, rows, cols);
    t->scaled = false;
    return view;
}

TWIN_CASE(scaled_loads_and_stores) {
    herd_view dy = derivative(t, twin_in, t->rows, t->cols);
    herd_view dx = derivative(t, twin_out, t->rows, t->cols), unscaled = OUT;
    HERD_EMIT(t->p, multiply, .y = dx, .a = herd_mix_of(dy), .b = MIX);
    HERD_EMIT(t->p, gather, .y = unscaled, .x = herd_mix_of(dy));
}

/* The three products of a backward pass, with no, one and two loss scales to undo. */
TWIN_CASE(scaled_products) {
    enum { RANK = 24 };
    herd_view dy = derivative(t, twin_in, t->rows, t->cols), x = twin_in(t, t->rows, RANK);
    herd_view h = derivative(t, twin_in, t->rows, RANK), w = twin_in(t, RANK, t->cols);
    herd_view dx = derivative(t, twin_out, t->rows, t->cols), rate = twin_float(t, 0.5F);
    herd_view gradient = FLOATS(RANK), moments = FLOATS(RANK);
    HERD_EMIT(t->p, gemm, .c = dx, .a = h, .b = w, .add = dy, .scale = -1);
    HERD_EMIT(t->p, gemm, .c = gradient, .a = x, .a_transposed = true, .b = dy, .factor = rate,
              .scale = 1);
    HERD_EMIT(t->p, gemm, .c = moments, .a = h, .a_transposed = true, .b = dy, .scale = 1);
}

TWIN_CASE(statistics_are_restored_only_after_an_overflow) {
    herd_view saved = STATS(3), kept = STATS(3), restored = STATS(3), copy = STATS(3);
    herd_view finite = twin_float(t, 2), overflow = twin_float(t, NAN);
    HERD_EMIT(t->p, copy_stats, .to = copy, .from = saved);
    HERD_EMIT(t->p, copy_stats, .to = kept, .from = saved, .unless_finite = finite);
    HERD_EMIT(t->p, copy_stats, .to = restored, .from = saved, .unless_finite = overflow);
}

static void adjust(twin *t, float peak, float norm, float expected_scale) {
    herd_view start = twin_values(t, HERD_F32, 1, 4, (float[]){8, 0.125F, 512, peak});
    float inverse = isfinite(norm) ? 1 / expected_scale : NAN;
    herd_view state = twin_expect(t, 1, 4, (float[]){expected_scale, inverse, 512, 128});
    HERD_EMIT(t->p, gather, .y = state, .x = herd_mix_of(start));
    HERD_EMIT(t->p, adjust_loss_scale, .state = state, .norm = twin_float(t, norm));
}

TWIN_CASE(the_loss_scale_follows_the_peak) {
    adjust(t, 128, 1, 32);
    adjust(t, 300, 1, 8);
    adjust(t, 3000, 1, 1);
    adjust(t, 128, INFINITY, 8);
}
