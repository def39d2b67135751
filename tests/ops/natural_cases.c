/* Natural gradient's shrinking, and the small products that refresh its subspace. */
#include "tests/ops/compare_ops.h"

/* x is one view, two frames of it spliced, or a derivative, with or without a column of ones. */
static void shrink(twin *t) {
    static const int ranks[] = {20, 63, 80, 90};
    herd_type type = herd_dev_type(t->p->dev);
    for (int form = 0; t->layout == TWIN_PADDED && t->cols && form < HERD_LEN(ranks); form++) {
        int taps = 1 + form % 2, cols = taps == 1 ? t->cols : herd_round_up(t->cols, HERD_NG_CHUNK);
        bool derivative = form == 2;
        t->scaled = derivative;
        herd_view source = twin_in(t, t->rows + taps, cols);
        herd_mix x = herd_mix_zero(t->rows, 0);
        for (int tap = 0; tap < taps; tap++)
            herd_mix_place(t->p, &x, herd_mix_of(herd_rows(source, tap, t->rows)), 0, x.cols);
        if (!derivative)
            herd_mix_place(t->p, &x, herd_mix_constant(t->rows, 1, 1), 0, x.cols);
        herd_ng_shrink_op op = {.x = x, .shrunk = twin_out(t, t->rows, x.cols)};
        op.h = twin_out(t, t->rows, ranks[form]);
        t->scaled = false;
        float size = 1 / sqrtf((float)(x.cols + ranks[form]));
        op.w = twin_random(t, type, ranks[form], x.cols, -size, size);
        op.spectrum = twin_random(t, HERD_F32, HERD_SPECTRUM_ROWS, ranks[form], 0.1F, 1);
        op.before = twin_float(t, 0.5F);
        op.factor = twin_float(t, NAN);
        herd_emit(t->p, HERD_OP_ng_shrink, &op);
    }
}

TWIN_CASE(ng_shrink) {
    shrink(t);
}

/* Enough rows to fill any card, which then takes them in taller tiles. */
TWIN_CASE(ng_shrink_of_many_rows) {
    if (t->rows != 39)
        return;
    t->rows = 4001;
    shrink(t);
}

/* Neighbours that are independent become one launch, and the last must wait for the one before. */
TWIN_CASE(exact_gemm_batch) {
    int rows = HERD_MIN(t->rows, 70), cols = HERD_MIN(t->cols, 130), depth = t->cols;
    herd_exact_gemm_op op = {0};
    for (int form = 0; depth && form < 4; form++) {
        bool at = form & 1, bt = form & 2;
        op = (herd_exact_gemm_op){.a_transposed = at, .b_transposed = bt, .chance = 0.5F};
        op.a = twin_random(t, HERD_F32, at ? depth : rows, at ? rows : depth, -1, 1);
        op.b = twin_random(t, HERD_F32, bt ? cols : depth, bt ? depth : cols, -1, 1);
        op.c = twin_random(t, HERD_F32, rows, cols, 0, 1);
        if (form == 1)
            op.rng_key = RNG_KEY;
        if (form == 2)
            op.add = twin_random(t, HERD_F32, rows, cols, -1, 1);
        herd_emit(t->p, HERD_OP_exact_gemm, &op);
    }
    herd_view c = twin_random(t, HERD_F32, op.c.rows, op.c.cols, NAN, NAN);
    if (depth)
        HERD_EMIT(t->p, exact_gemm, .c = c, .add = op.c, .copy = twin_out(t, rows, cols));
}

/* Rows that are nearly orthogonal, as a refresh leaves them. */
TWIN_CASE(ng_reorthogonalize_slightly) {
    enum { RANK = 3 };
    if (t->rows != 9)
        return;
    const float gram[] = {0.25F, 1e-3F, 0, 1e-3F, 1.002F, -1e-3F, 0, -1e-3F, 0.25F};
    const float spectrum[HERD_SPECTRUM_ROWS][RANK] = {[HERD_SPECTRUM_E] = {0.25F, 1, 0.25F}};
    HERD_EMIT(t->p, ng_reorthogonalize, .mixer = twin_random(t, HERD_F32, RANK, RANK, NAN, NAN),
              .w = FLOATS(RANK), .gram = twin_values(t, HERD_F32, RANK, RANK, gram),
              .spectrum = twin_values(t, HERD_F32, HERD_SPECTRUM_ROWS, RANK, spectrum));
}

/* A gradient whose derivative has a loss scale, which fusion moves into the factor. */
TWIN_CASE(fused_gradient_factor) {
    enum { RANK = 4 };
    if (t->layout != TWIN_PADDED || !t->rows || !t->cols)
        return;
    herd_view x = IN;
    herd_ng_shrink_op op = {.factor = herd_buffer_new(t->p, HERD_SCRATCH, HERD_F32, 1, 1)};
    op.w = twin_random(t, herd_dev_type(t->p->dev), RANK, t->cols, -0.01F, 0.01F);
    op.spectrum = twin_random(t, HERD_F32, HERD_SPECTRUM_ROWS, RANK, 0.1F, 1);
    op.before = twin_float(t, 0.5F);
    t->scaled = true;
    op.x = herd_mix_of(IN);
    op.shrunk = OUT;
    op.h = twin_out(t, t->rows, RANK);
    herd_emit(t->p, HERD_OP_ng_shrink, &op);
    int width = HERD_MIN(t->cols, 64);
    HERD_EMIT(t->p, gemm, .c = twin_random(t, HERD_F32, width, t->cols, NAN, NAN),
              .a = herd_cols(x, 0, width), .a_transposed = true, .b = op.shrunk, .scale = 1,
              .factor = op.factor);
}
