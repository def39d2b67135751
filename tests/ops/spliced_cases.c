/* Spliced products, alone and as fusion makes them. */
#include "program/index_map.h"
#include "tests/ops/compare_ops.h"

enum { SEQUENCES = 3 };

static herd_view small(twin *t, int rows, int cols) {
    return twin_random(t, herd_dev_type(t->p->dev), rows, cols, -0.25F, 0.25F);
}

/* A term for frames from `first` on. In the mixed layout it has a map, which leaves some out. */
static void add_tap(twin *t, herd_mix *mix, herd_view source, int first, int col, float scale) {
    herd_index_map reads = {0};
    for (int f = first; f < mix->rows / SEQUENCES; f++)
        if (t->layout != TWIN_MIXED || f % 3 != 1)
            *HERD_PUSH(t->cx, reads) = (herd_index_pair){f, f - first};
    herd_mix_add_mapped(t->p, mix, source, reads, col, scale);
}

static herd_mix taps_of(twin *t, herd_view source, int taps, int block_rows) {
    herd_mix x = {.rows = source.rows, .cols = source.cols, .sequences = SEQUENCES};
    for (int tap = 0; tap < taps; tap++)
        add_tap(t, &x, source, tap, tap * block_rows, 1);
    return x;
}

static int rows_of(const twin *t, int fewest) {
    return herd_round_up(HERD_MAX(t->rows, fewest), SEQUENCES);
}

static herd_batch_moments_op moments_of(twin *t, herd_view y) {
    return (herd_batch_moments_op){.transform = twin_random(t, HERD_F32, 2, y.cols, NAN, NAN),
                                   .stats = twin_random(t, HERD_F64, HERD_MOMENTS, y.cols, 1, 5),
                                   .x = herd_mix_of(y),
                                   .rms = 1,
                                   .epsilon = 0.1F};
}

static herd_batch_slopes_op slopes_of(twin *t, herd_view dy) {
    herd_batch_slopes_op op = {.means = twin_random(t, HERD_F32, 2, dy.cols, NAN, NAN), .rms = 1};
    op.in.transform = twin_random(t, HERD_F32, 2, dy.cols, -1, 1);
    op.in.mask = twin_random(t, HERD_F32, SEQUENCES, dy.cols, 0, 2);
    op.in.x = herd_mix_of(twin_random(t, dy.type, dy.rows, dy.cols, 0, 2));
    op.in.dy = herd_mix_of(dy);
    return op;
}

/* Three times and three heights, with half as many heights in the output. */
TWIN_CASE(spliced_convolution) {
    enum { TAPS = 3, HEIGHTS = 5, FILTERS = 24 };
    if (!t->rows || !t->cols)
        return;
    int rows = HERD_MIN(rows_of(t, 15), 150), outputs = herd_round_up(t->cols % 150 + 1, 8);
    herd_windows windows = {
        .count = HEIGHTS, .width = 3 * FILTERS, .first = -FILTERS, .step = 2 * FILTERS};
    herd_view input = twin_in(t, rows, (2 * HEIGHTS - 1) * FILTERS);
    herd_spliced_gemm_op op = {.y = twin_out(t, rows * HEIGHTS, outputs),
                               .x = taps_of(t, input, TAPS, outputs),
                               .windows = windows,
                               .w_transposed = true,
                               .rectify = true};
    op.w = small(t, TAPS * outputs, windows.width);
    op.bias = twin_in(t, 1, outputs);
    op.moments = moments_of(t, op.y);
    herd_emit(t->p, HERD_OP_spliced_gemm, &op);

    herd_view w = small(t, TAPS * windows.width, outputs);
    herd_view gradient = twin_random(t, HERD_F32, TAPS * outputs, windows.width, NAN, NAN);
    t->scaled = true;
    herd_view dy = small(t, rows, HEIGHTS * outputs), dx = twin_out(t, rows * HEIGHTS, outputs);
    herd_mix x = taps_of(t, twin_in(t, rows, input.cols), TAPS, windows.width);
    t->scaled = false;
    HERD_EMIT(t->p, spliced_gradient, .gradient = gradient, .dy = dy, .x = op.x,
              .windows = windows);
    HERD_EMIT(t->p, spliced_gemm, .y = dx, .w = w, .x = x, .windows = windows,
              .slopes = slopes_of(t, dx));
}

/* The affine part of a TDNN-F layer, its ReLU, and BatchNorm's moments. */
TWIN_CASE(fused_spliced_forward) {
    enum { WIDTH = 40 };
    if (!t->rows || !t->cols)
        return;
    /* At the largest size, the blocks of a large GPU have several tiles each. */
    int rows = rows_of(t, t->rows > 1000 ? 5000 : 9), cols = herd_round_up(t->cols, 8);
    herd_view product = herd_scratch(t->p, rows, cols), y = herd_scratch(t->p, rows, cols);
    herd_view w = small(t, 2 * WIDTH + 1, cols);
    HERD_EMIT(t->p, spliced_gemm, .y = product, .w = w, .bias = herd_rows(w, 2 * WIDTH, 1),
              .x = taps_of(t, twin_in(t, rows, WIDTH), 2, WIDTH),
              .windows = {.count = 1, .width = WIDTH});
    HERD_EMIT(t->p, activate, y, herd_mix_of(product), HERD_RELU);
    herd_batch_moments_op moments = moments_of(t, y);
    herd_emit(t->p, HERD_OP_batch_moments, &moments);
    HERD_EMIT(t->p, gather, twin_out(t, rows, cols), herd_mix_of(y));
    t->fused = y.type == HERD_F32 ? 0 : 2;
}

/* The derivative at a TDNN-F layer's input, with its bypass, and the slopes of the layer below. */
TWIN_CASE(fused_spliced_derivative) {
    enum { WIDTH = 24, FEWEST_ROWS = 1024 };
    if (t->cols < 4 * WIDTH || t->cols > 1000)
        return;
    int rows = rows_of(t, FEWEST_ROWS), cols = herd_round_up(t->cols, 8);
    herd_view spliced = herd_scratch(t->p, rows, 2 * cols), dy = herd_scratch(t->p, rows, cols);
    HERD_EMIT(t->p, gemm, .c = spliced, .a = twin_in(t, rows, WIDTH),
              .b = small(t, 2 * cols, WIDTH), .b_transposed = true, .scale = 1);
    herd_mix sum = {.rows = rows, .cols = cols, .sequences = SEQUENCES};
    add_tap(t, &sum, twin_in(t, rows, cols), 2, 0, 0.66F);
    for (int tap = 0; tap < 2; tap++)
        add_tap(t, &sum,
                herd_cols(herd_rows(spliced, tap * SEQUENCES, rows - SEQUENCES), tap * cols, cols),
                1, 0, 1);
    HERD_EMIT(t->p, gather, dy, sum);
    herd_batch_slopes_op slopes = slopes_of(t, dy);
    herd_emit(t->p, HERD_OP_batch_slopes, &slopes);
    HERD_EMIT(t->p, gather, twin_out(t, rows, cols), herd_mix_of(dy));
    bool splices = t->p->dev->splices_products && dy.type != HERD_F32 && t->layout != TWIN_STRIDED;
    t->fused = splices ? 2 : 0;
}
