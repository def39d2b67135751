/* Operands as the planner makes them, which take the kernels of ops/cuda/typed.cuh. */
#include "program/index_map.h"
#include "tests/ops/compare_ops.h"

/* Spliced frames with a column of ones, and over them a term whose frames have up to two sources.
 */
TWIN_CASE(typed_gather) {
    enum { SEQUENCES = 5, FRAMES = 41 };
    if (t->cols < 70 || t->cols > 1000)
        return;
    int rows = SEQUENCES * FRAMES, width = herd_round_up(t->cols + 90, 8);
    t->scaled = t->layout == TWIN_MIXED;
    herd_mix x = herd_mix_of(twin_in(t, rows, width));
    herd_mix_place(t->p, &x, herd_mix_scaled(herd_mix_of(twin_in(t, rows - 7, width)), 0.5F), 7,
                   width);
    herd_mix_place(t->p, &x, herd_mix_constant(rows - 2, 1, 1), 0, x.cols);
    herd_index_map reads = {0};
    for (int f = 1; f < FRAMES; f++)
        for (int i = 0; i < f % 3; i++)
            *HERD_PUSH(t->cx, reads) = (herd_index_pair){f, twin_pick(t, FRAMES)};
    x.sequences = SEQUENCES;
    herd_mix_add_mapped(t->p, &x, twin_in(t, rows, width - 3), reads, 16, -1);
    HERD_EMIT(t->p, gather, twin_out(t, rows, x.cols), x);
}

TWIN_CASE(typed_lstm) {
    int rows = HERD_MIN(t->rows, 300), late = rows / 3, units = herd_round_up(t->cols / 4 + 1, 4);
    herd_lstm_inputs in = {.repair = {0.1F, 0.2F, 0.3F, 0.4F, 0.5F}};
    in.peepholes = twin_random(t, HERD_F32, 3, units, -1, 1);
    in.repair_sign = twin_random(t, HERD_F32, HERD_GATES, units, -1, 1);
    in.x = herd_mix_of(twin_in(t, rows, HERD_GATE_C * units));
    herd_mix_place(t->p, &in.x, herd_mix_scaled(herd_mix_of(twin_in(t, rows - late, units)), 0.75F),
                   late, in.x.cols);
    if (t->layout == TWIN_MIXED)
        herd_mix_place(t->p, &in.x, herd_mix_of(twin_in(t, rows, 3)), 0, in.x.cols);
    HERD_EMIT(t->p, lstm, twin_out(t, rows, 2 * units), in.peepholes, in.x);
    t->scaled = true;
    in.dy = herd_mix_of(twin_in(t, rows - late, 2 * units));
    herd_mix_place(t->p, &in.dy, herd_mix_of(twin_in(t, rows, units)), 0, units);
    HERD_EMIT(t->p, lstm_back, twin_out(t, rows, HERD_GATES * units), in);
    herd_view stats = twin_random(t, HERD_F64, HERD_LSTM_STATS, units, 1, 5);
    HERD_EMIT(t->p, lstm_learn, twin_random(t, HERD_F32, 3, units, NAN, NAN), stats, in);
}

/* Enough rows for each strip of the statistics to be shared among several blocks. */
TWIN_CASE(stats_of_many_rows) {
    if (t->rows != 9)
        return;
    t->scaled = true;
    herd_mix x = herd_mix_of(twin_random(t, herd_dev_type(t->p->dev), 4100, t->cols, -1, 2));
    HERD_EMIT(t->p, value_stats, .stats = STATS(HERD_VALUE_STATS), .y = x, .f = HERD_RELU,
              .rng_key = herd_program_rng_key(t->p, 1), .chance = 1);
    HERD_EMIT(t->p, square_stats, .stats = STATS(HERD_SQUARE_STATS), .dy = x,
              .rng_key = herd_program_rng_key(t->p, 2), .chance = 1);
}
