/* A projected LSTM layer as one op in each direction, with operands as the planner makes them. */
#include <stdlib.h>

#include "tests/ops/compare_ops.h"

typedef struct {
    int cells, width, sequences, frames, delay;
} layer_shape;

/* A partial tile, several tiles to a group, a short last step, both directions, and one step. */
static layer_shape shape_for(const twin *t) {
    static const struct {
        int rows;
        layer_shape shape;
    } shapes[] = {{1, {64, 32, 1, 2, 3}},     {9, {128, 64, 7, 8, -3}},
                  {39, {192, 160, 19, 5, 1}}, {64, {1024, 256, 100, 7, 3}},
                  {6, {768, 192, 8, 40, -1}}, {1203, {1024, 256, 70, 5, 2}}};
    for (int i = 0; i < HERD_LEN(shapes); i++)
        if (shapes[i].rows == t->rows)
            return shapes[i].shape;
    return (layer_shape){64, 32, 1, 0, 1};
}

static herd_view weights(twin *t, int rows, int cols) {
    float size = 1.5F / sqrtf((float)rows);
    return twin_random(t, herd_dev_type(t->p->dev), rows, cols, -size, size);
}

static herd_view room(twin *t, int rows, int cols) {
    herd_view view = herd_scratch(t->p, rows, cols);
    view.loss_scale = t->loss_scale;
    return view;
}

static void keep(twin *t, herd_view result) {
    HERD_EMIT(t->p, gather, twin_out(t, result.rows, result.cols), herd_mix_of(result));
}

TWIN_CASE(lstm_layer) {
    bool masked = t->layout == TWIN_MIXED;
    if (t->layout == TWIN_STRIDED)
        return;
    layer_shape s = shape_for(t);
    if (t->other->fits_lstm_layer && !t->other->fits_lstm_layer(t->other, s.cells, s.width))
        s.frames = 0; /* The planner would not use the ops there. */
    int cells = s.cells, rows = s.frames * s.sequences, lag = HERD_MIN(abs(s.delay), s.frames);
    int step = lag * s.sequences, late = s.delay > 0 ? step : 0;
    herd_lstm_recurrence link = {.recurrent = weights(t, s.width, HERD_GATE_C * cells),
                                 .projection = weights(t, cells, s.width + 16),
                                 .delay = s.delay * s.sequences,
                                 .scale = 0.875F};
    herd_view gates = twin_in(t, rows, HERD_GATE_C * cells), y = twin_out(t, rows, 2 * cells);
    herd_lstm_inputs in = {.repair = {0.01F, 0.02F, 0.03F, 0.04F, 0.05F}, .x = herd_mix_of(gates)};
    in.peepholes = twin_random(t, HERD_F32, 3, cells, -1, 1);
    in.repair_sign = twin_random(t, HERD_F32, HERD_GATES, cells, -1, 1);
    herd_view states = herd_cols(herd_rows(y, step - late, rows - step), 0, cells);
    herd_mix_place(t->p, &in.x, herd_mix_scaled(herd_mix_of(states), link.scale), late, gates.cols);
    if (masked)
        herd_mix_place(t->p, &in.x, herd_mix_of(twin_random(t, y.type, rows, 3, 0.5F, 1)), 0,
                       in.x.cols);
    herd_view bias = masked ? (herd_view){0}
                            : twin_random(t, HERD_F32, 1, link.projection.cols + gates.cols, -1, 1);
    HERD_EMIT(t->p, lstm_layer, .gates = gates, .projected = twin_out(t, rows, s.width + 16),
              .bias = bias, .cell = {y, in.peepholes, in.x}, .recurrence = link);

    t->scaled = true;
    herd_lstm_layer_back_op back = {.dprojected = twin_in(t, rows, s.width + 16),
                                    .recurrence = link};
    back.dx = room(t, rows, HERD_GATES * cells);
    back.doutput = room(t, rows, cells);
    back.drecurrent = room(t, rows, s.width);
    back.step_sum = room(t, step, s.width + 16);
    back.learn.in = in;
    back.learn.gradient = twin_random(t, HERD_F32, 3, cells, NAN, NAN);
    back.learn.stats = twin_random(t, HERD_F64, HERD_LSTM_STATS, cells, 1, 5);
    /* Every row is clipped, and zeroed at a boundary, so that no rounding can change a tally. */
    back.truncation = (herd_truncate_op){.dx = room(t, rows - step, cells + s.width),
                                         .dy = herd_mix_zero(rows - step, cells + s.width),
                                         .scale = link.scale,
                                         .clip = masked ? 1e3F : 0.1F * sqrtf((float)s.width),
                                         .zero = 0.01F,
                                         .interval = 5,
                                         .delay = lag};
    back.truncation.tally = twin_ints(t, 1, HERD_ROW_TALLIES, 5);
    back.truncation.times = twin_ints(t, 1, s.frames - lag, 20);
    herd_emit(t->p, HERD_OP_lstm_layer_back, &back);
    keep(t, herd_cols(back.dx, 0, HERD_GATE_C * cells));
    keep(t, herd_cols(back.truncation.dx, cells, s.width));
    /* The CPU rounds nothing on the way through the steps. BF16 rounds eight times as coarsely as
     * FP16, and its tolerance is only four times as wide. */
    t->slack = t->other->precision == HERD_PRECISION_BF16 ? 4 : 2;
}
