/* The fused forms of Normalize and of the cross-entropy, which hold whole rows. */
#include "tests/ops/compare_ops.h"

#include "program/index_map.h"

static bool is_padded(const twin *t) {
    return t->layout != TWIN_STRIDED && t->rows && t->cols;
}

/* Two frames and a column of ones. An odd width would leave the second frame unaligned. */
TWIN_CASE(fused_normalize_and_splice) {
    herd_view y = herd_scratch(t->p, t->rows + 1, t->cols);
    HERD_EMIT(t->p, normalize, y, herd_mix_of(twin_in(t, t->rows + 1, t->cols)), 0.5F);
    herd_mix x = herd_mix_of(herd_rows(y, 1, t->rows));
    herd_index_map index_map = {0};
    for (int f = 0; f < t->rows; f++)
        for (int sources = f % 4 == 1 ? 0 : 1 + f % 2; sources > 0; sources--)
            *HERD_PUSH(t->cx, index_map) = (herd_index_pair){f, (f * 5 + sources) % t->rows};
    x.cols *= 2;
    herd_mix_add_mapped(t->p, &x, y, index_map, t->cols, 2);
    herd_mix_place(t->p, &x, herd_mix_constant(t->rows, 1, 1), 0, x.cols);
    HERD_EMIT(t->p, gather, twin_out(t, t->rows, x.cols), x);
    t->fused = is_padded(t) && t->rows > 9 ? 1 + t->cols % 2 : 0;
}

/* The derivative is the sum of the two halves of a spliced one. */
TWIN_CASE(normalize_back_of_a_splice) {
    t->scaled = true;
    herd_view spliced = twin_in(t, t->rows, 2 * t->cols), dx = OUT, relu_dx = OUT;
    t->scaled = false;
    herd_mix dy = herd_mix_of(herd_cols(spliced, 0, t->cols));
    int late = t->rows / 3;
    herd_view half = herd_cols(herd_rows(spliced, 0, t->rows - late), t->cols, t->cols);
    herd_mix_place(t->p, &dy, herd_mix_of(half), late, 0);
    if (t->cols > 1)
        HERD_EMIT(t->p, normalize_back, .dx = dx, .x = herd_mix_of(IN), .dy = dy, .rms = 1,
                  .relu_dx = relu_dx, .repair_sign = FLOATS(1), .repair = 0.3F);
}

TWIN_CASE(fused_cross_entropy) {
    if (!t->cols)
        return;
    enum { WORDS = sizeof(herd_row_score) / sizeof(int) };
    herd_view y = herd_scratch_of(t->p, HERD_F32, t->rows, t->cols);
    herd_view scores = twin_ints(t, t->rows, WORDS, 1);
    herd_expand_op targets = twin_sparse(t, t->rows, t->cols);
    targets.y = herd_scratch_of(t->p, HERD_F32, t->rows, t->cols);
    HERD_EMIT(t->p, log_softmax, y, herd_mix_of(IN));
    herd_emit(t->p, HERD_OP_expand, &targets);
    HERD_EMIT(t->p, score, .scores = scores, .y = herd_mix_of(y),
              .targets = herd_mix_of(targets.y));
    t->scaled = true;
    HERD_EMIT(t->p, log_softmax_back, OUT, y, herd_mix_of(targets.y));
    t->fused = is_padded(t) ? 2 : 0;
}
