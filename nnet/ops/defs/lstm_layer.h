/* All the time steps of a projected LSTM layer, as one op in each direction. The layer has C cells,
 * and the first P columns of its projection come back to its gates. */
#ifndef HERD_OPS_DEFS_LSTM_LAYER_H
#define HERD_OPS_DEFS_LSTM_LAYER_H

#include "ops/defs/recurrent.h"

/* Row r of the gates gets scale * (row r - delay of the projection's first P columns) * recurrent.
 * The delay is negative in a layer that runs backwards in time. */
typedef struct {
    herd_view recurrent;  /* P by 4 C. */
    herd_view projection; /* C by P or more. */
    int delay;
    float scale;
} herd_lstm_recurrence;

/* Adds the recurrence to `gates`, runs the cell, and sets projected = its output * projection +
 * bias. The bias is optional FP32, and may have 4 C more columns to add to the gates. The terms of
 * cell.x have no maps, and are `gates`, the delayed state in cell.y and any masks. */
typedef struct {
    herd_view gates, projected, bias;
    herd_lstm_op cell;
    herd_lstm_recurrence recurrence;
} herd_lstm_layer_op;

/* Takes `dprojected`, the derivative from outside the layer, back through the steps. It sets the
 * gates' derivative in the first 4 C columns of dx, and the truncated derivative of the recurrence
 * in the last P columns of truncation.dx. It also does `learn`, whose dy it supplies.
 *
 * The truncation has the rows that another row reads, so it lacks the last `delay` of them or the
 * first -delay. Its dy has only a size. The other columns of dx and truncation.dx are room to work
 * in, and so are doutput (C wide), drecurrent (P wide) and step_sum (one step of dprojected). */
typedef struct {
    herd_view dx, dprojected, doutput, drecurrent, step_sum;
    herd_truncate_op truncation;
    herd_lstm_learn_op learn;
    herd_lstm_recurrence recurrence;
} herd_lstm_layer_back_op;

/* The row of the layer that is the truncation's first. */
HERD_INLINE int herd_first_truncated_row(const herd_lstm_layer_back_op *op) {
    return op->recurrence.delay < 0 ? op->dx.rows - op->truncation.dx.rows : 0;
}

#endif
