/* Ops that serve particular kinds of component. */
#include "program/index_map.h"
#include "tests/ops/compare_ops.h"

TWIN_CASE(draw_mask) {
    int block = t->cols % 2 ? t->cols : t->cols / 2;
    for (herd_mask_form form = HERD_MASK_PLAIN; block && form <= HERD_MASK_RUNS; form++)
        HERD_EMIT(t->p, draw_mask, OUT, twin_float(t, 0.25F), RNG_KEY, form, 6, block, 3, 4, 7, 3,
                  0.5F);
}

TWIN_CASE(orthonormal) {
    int side = HERD_MIN(t->cols, 300);
    t->control.forced_draw = HERD_DRAW_TRUE;
    t->steps = 1;
    for (int floating = 0; floating < 2; floating++)
        HERD_EMIT(t->p, orthonormal, twin_random(t, HERD_F32, side, side, 1, 2), RNG_KEY,
                  floating ? -1 : 0.5F, 0.25F);
}

TWIN_CASE(gru) {
    for (int diagonal = 0; diagonal < 2; diagonal++) {
        herd_view weights = diagonal ? FLOATS(1) : (herd_view){0};
        HERD_EMIT(t->p, gru, twin_out(t, t->rows, 2 * t->cols), weights, MIX, MIX, MIX);
        HERD_EMIT(t->p, gru_back, twin_out(t, t->rows, HERD_GRU_PARTS * t->cols), IN, weights, MIX,
                  MIX, twin_mix(t, t->rows, 2 * t->cols));
    }
}

TWIN_CASE(clip) {
    t->control.forced_draw = HERD_DRAW_TRUE;
    for (int by_norm = 0; t->cols && by_norm < 2; by_norm++) {
        herd_view dx = OUT, row_stats = twin_random(t, HERD_F32, t->rows, HERD_ROW_STATS, NAN, NAN);
        herd_mix x = MIX;
        HERD_EMIT(t->p, clip, dx, row_stats, x, MIX, 0.5F, 0.25F, by_norm);
        HERD_EMIT(t->p, clip_repair, dx, twin_random(t, HERD_F64, 1, HERD_CLIP_STATS, 1, 2),
                  twin_random(t, HERD_F32, 1, 2, 0, 0), row_stats, x, 0.25F, 0.01F, 0.1F, 0.5F,
                  by_norm, RNG_KEY);
    }
    t->slack = 4;
}

/* Up to three sources for each place. */
static herd_index_map random_map(twin *t, int places, int sources) {
    herd_index_map index_map = {0};
    for (int to = 0; to < places; to++)
        for (int left = twin_pick(t, 4); sources && left > 0; left--)
            *HERD_PUSH(t->cx, index_map) = (herd_index_pair){to, twin_pick(t, sources)};
    return index_map;
}

TWIN_CASE(merge_cols) {
    int run = t->cols % 4 ? 1 : 4, places = 11;
    herd_view map = herd_index_map_table(t->p, random_map(t, places, t->cols / run), places);
    herd_view back = herd_index_map_table(t->p, random_map(t, t->cols, places), t->cols);
    for (herd_merger how = HERD_MERGE_SUM; how <= HERD_MERGE_MAX; how++) {
        HERD_EMIT(t->p, merge_cols, twin_out(t, t->rows, places * run), map, MIX, run, how);
        if (how != HERD_MERGE_SUM)
            HERD_EMIT(t->p, merge_cols_back, OUT,
                      twin_random(t, herd_dev_type(t->p->dev), t->rows, places, 1, 2), back,
                      herd_mix_of(IN), twin_mix(t, t->rows, places), how);
    }
}

TWIN_CASE(transpose) {
    HERD_EMIT(t->p, transpose, FLOATS(t->rows), twin_random(t, HERD_F32, t->cols, t->rows, -1, 1),
              twin_float(t, 0.5F), twin_pick(t, 2));
}

TWIN_CASE(softmax) {
    HERD_EMIT(t->p, softmax, OUT, herd_mix_scaled(MIX, 4));
    HERD_EMIT(t->p, softmax_back, OUT,
              twin_random(t, herd_dev_type(t->p->dev), t->rows, t->cols, 0, 0.1F), MIX);
}

TWIN_CASE(windows) {
    enum { POSITIONS = 5 };
    int sequences = t->rows % 3 ? 1 : 3, frames = t->rows / sequences;
    int *table = HERD_NEW(t->cx, int, (size_t)frames *POSITIONS);
    for (int i = 0; i < frames * POSITIONS; i++)
        table[i] = twin_pick(t, frames + 1) - 1;
    herd_window window = {herd_int_constants(t->p, table, frames * POSITIONS), POSITIONS,
                          sequences};
    herd_view weights = twin_random(t, herd_dev_type(t->p->dev), t->rows, POSITIONS, 0, 1);
    HERD_EMIT(t->p, window_dots, twin_out(t, t->rows, POSITIONS), IN, MIX,
              twin_mix(t, t->rows, POSITIONS), window, 0.5F);
    for (int transposed = 0; transposed < 2; transposed++)
        HERD_EMIT(t->p, window_sums, OUT, weights, IN, window, 0.5F, transposed);
    HERD_EMIT(t->p, weight_stats, twin_random(t, HERD_F64, HERD_WEIGHT_STATS, POSITIONS, 1, 2),
              weights, RNG_KEY, 1);
}

TWIN_CASE(pooling) {
    for (int powers = 1; t->rows && t->cols && powers <= 2; powers++) {
        int width = 1 + powers * t->cols, pooled = 2 + powers * t->cols;
        herd_mix x = herd_mix_of(IN);
        x.terms[0].map = herd_index_map_table(t->p, random_map(t, t->rows, t->rows), t->rows).v;
        HERD_EMIT(t->p, power_sums, twin_random(t, HERD_F32, t->rows, width, NAN, NAN), x);
        HERD_EMIT(t->p, power_sums_back, OUT, IN, twin_mix(t, t->rows, width));
        herd_pooled in = {twin_random(t, HERD_F32, t->rows, width, 1, 2), 2, t->cols, 0.1F};
        HERD_EMIT(t->p, mean_stddev, twin_out(t, t->rows, pooled), in);
        HERD_EMIT(t->p, mean_stddev_back, twin_random(t, HERD_F32, t->rows, width, NAN, NAN), in,
                  twin_mix(t, t->rows, pooled));
    }
}
