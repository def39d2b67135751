/* Ops that turn derivatives into new parameters. */
#include "tests/ops/compare_ops.h"

enum { COMPONENTS = 37 };

TWIN_CASE(l2_and_norm) {
    herd_view settings = twin_random(t, HERD_F32, 1, HERD_SETTINGS, 0.1F, 1);
    herd_view params = twin_random(t, HERD_F32, t->rows, t->cols, -1, 1);
    for (int l2 = 0; l2 < 2; l2++)
        HERD_EMIT(t->p, l2_and_norm, twin_float(t, NAN),
                  twin_random(t, HERD_F32, t->rows, t->cols, -1, 1), l2 ? params : (herd_view){0},
                  settings, t->p->control);
}

TWIN_CASE(max_change) {
    HERD_EMIT(t->p, max_change, twin_random(t, HERD_F32, 1, t->rows + 1, NAN, NAN),
              twin_random(t, HERD_F32, 1, t->rows + 2, NAN, NAN),
              twin_random(t, HERD_F32, 1, t->rows, 0, t->cols == 7 ? INFINITY : 9),
              twin_random(t, HERD_F32, t->rows, HERD_SETTINGS, 0, 2), t->p->control);
}

TWIN_CASE(apply) {
    herd_view owners = twin_ints(t, 1, t->rows, COMPONENTS);
    herd_view factors = twin_random(t, HERD_F32, 1, COMPONENTS + 1, 0, (float)twin_pick(t, 4));
    for (int keep = 0; keep < 2; keep++)
        HERD_EMIT(t->p, apply, twin_random(t, HERD_F32, t->rows, t->cols, -1, 1),
                  keep ? twin_out(t, t->rows, t->cols) : (herd_view){0},
                  twin_random(t, HERD_F32, t->rows, t->cols, -1, 1), owners, factors, keep);
    HERD_EMIT(t->p, apply_stats, twin_random(t, HERD_F64, t->rows, t->cols, 0, 9),
              twin_random(t, HERD_F64, t->rows, t->cols, 0, 9), owners, factors,
              twin_random(t, HERD_F32, COMPONENTS, HERD_SETTINGS, 0, (float)twin_pick(t, 2)),
              t->p->control);
}

/* Eigenvectors have no sign, so ng_solve is checked by what the preconditioner does to rows.
 * These change with each step, and a few directions dominate them. */
static void precondition(twin *t, int rows, int cols, int rank, float size) {
    herd_precondition_settings settings = {rank, 2, .alpha = 4, .history = 200};
    t->pre = herd_preconditioner_new(t->cx, t->p->dev, cols, settings);
    t->steps = 15;
    t->slack = t->p->dev->precision == HERD_PRECISION_FP32 ? 400 : 10;
    float *weights = HERD_NEW(t->cx, float, cols);
    for (int c = 0; c < cols; c++)
        weights[c] = size * powf(0.8F, (float)(c * 7 % cols));
    herd_view dropped = herd_scratch(t->p, rows, cols), x = herd_scratch(t->p, rows, cols);
    herd_view factor = twin_float(t, size != 0 ? 1 / size : 1);
    HERD_EMIT(t->p, dropout, dropped, twin_float(t, 0.5F), herd_mix_of(twin_in(t, rows, cols)),
              herd_program_rng_key(t->p, 0));
    HERD_EMIT(t->p, scale_cols, x, twin_values(t, HERD_F32, 1, cols, weights),
              .x = herd_mix_of(dropped));
    herd_mix shrunk = herd_mix_of(herd_precondition(t->p, t->pre, x, &factor));
    HERD_EMIT(t->p, gather, twin_out(t, rows, cols),
              herd_mix_scaled(shrunk, size != 0 ? 1 / size : 1));
    HERD_EMIT(t->p, gather, twin_float(t, NAN), herd_mix_scaled(herd_mix_of(factor), size));
}

TWIN_CASE(natural_gradient) {
    static const int ranks[TWIN_LAYOUTS] = {20, 80, 101};
    if (t->rows > 0 && t->cols > 1)
        precondition(t, HERD_MIN(t->rows, 256), t->cols, ranks[t->layout], 1);
}

TWIN_CASE(natural_gradient_at_extremes) {
    static const float sizes[TWIN_LAYOUTS] = {0, 1e-4F, 1e4F};
    if (t->rows == 39)
        precondition(t, t->rows, t->cols, 9, sizes[t->layout]);
}

/* The rows are far from orthogonal, and in one layout the last is zero. */
TWIN_CASE(ng_reorthogonalize) {
    int rank = HERD_MIN(HERD_MIN(t->rows, t->cols / 2), 100);
    if (rank == 0)
        return;
    herd_view w = twin_random(t, HERD_F32, rank, t->cols, -1, 1);
    herd_view gram = herd_scratch_of(t->p, HERD_F32, rank, rank);
    herd_view mixer = herd_scratch_of(t->p, HERD_F32, rank, rank);
    if (t->layout == TWIN_MIXED)
        HERD_EMIT(t->p, gather, herd_rows(w, rank - 1, 1), herd_mix_zero(1, t->cols));
    HERD_EMIT(t->p, exact_gemm, gram, w, w, .b_transposed = true);
    HERD_EMIT(t->p, ng_reorthogonalize, mixer, w, gram,
              twin_random(t, HERD_F32, HERD_SPECTRUM_ROWS, rank, 0.1F, 1));
    HERD_EMIT(t->p, exact_gemm, twin_random(t, HERD_F32, rank, t->cols, NAN, NAN), mixer, w);
}
