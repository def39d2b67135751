/* The LSTM cell, and the truncation of derivatives in a recurrence. */
#ifndef HERD_OPS_DEFS_RECURRENT_H
#define HERD_OPS_DEFS_RECURRENT_H

#include "ops/defs/linear.h"
#include "ops/defs/self_repair.h"

/* The cell's five nonlinearities: input gate, forget gate, candidate, output gate and the squashed
 * state. In x and dx the fifth block is the previous state; three dropout masks may follow it. */
enum { HERD_GATE_I, HERD_GATE_F, HERD_GATE_G, HERD_GATE_O, HERD_GATE_C, HERD_GATES };

/* One unit at one frame. Masks and peepholes are for gates I, F and O. */
typedef struct {
    float x[HERD_GATES], mask[3], peephole[3];
    float gate[HERD_GATES], state, output;
    float dx[HERD_GATES];
} herd_cell;

HERD_INLINE herd_activation herd_gate_activation(int gate) {
    return gate == HERD_GATE_G || gate == HERD_GATE_C ? HERD_TANH : HERD_SIGMOID;
}

HERD_INLINE void herd_cell_forward(herd_cell *u) {
    float before = u->x[HERD_GATE_C];
    float i = u->gate[HERD_GATE_I] = herd_sigmoid(u->x[HERD_GATE_I] + u->peephole[0] * before);
    float f = u->gate[HERD_GATE_F] = herd_sigmoid(u->x[HERD_GATE_F] + u->peephole[1] * before);
    float g = u->gate[HERD_GATE_G] = herd_tanh(u->x[HERD_GATE_G]);
    u->state = u->mask[0] * i * g + u->mask[1] * f * before;
    float o = u->gate[HERD_GATE_O] = herd_sigmoid(u->x[HERD_GATE_O] + u->peephole[2] * u->state);
    u->gate[HERD_GATE_C] = herd_tanh(u->state);
    u->output = u->mask[2] * o * u->gate[HERD_GATE_C];
}

/* Takes a derivative back through one gate, with its self-repair. */
HERD_INLINE float herd_through_gate(const herd_cell *u, int gate, float d, const float *repair) {
    herd_activation f = herd_gate_activation(gate);
    return d * herd_slope(f, u->gate[gate]) +
           repair[gate] * herd_repair_direction(f, u->gate[gate]);
}

HERD_INLINE void herd_cell_backward(herd_cell *u, float dstate, float doutput,
                                    const float *repair) {
    const float *gate = u->gate;
    float *dx = u->dx;
    doutput *= u->mask[2];
    dx[HERD_GATE_O] = herd_through_gate(u, HERD_GATE_O, doutput * gate[HERD_GATE_C], repair);
    dstate += herd_through_gate(u, HERD_GATE_C, doutput * gate[HERD_GATE_O], repair) +
              dx[HERD_GATE_O] * u->peephole[2];
    float dnew = dstate * u->mask[0], dkept = dstate * u->mask[1];
    dx[HERD_GATE_I] = herd_through_gate(u, HERD_GATE_I, dnew * gate[HERD_GATE_G], repair);
    dx[HERD_GATE_G] = herd_through_gate(u, HERD_GATE_G, dnew * gate[HERD_GATE_I], repair);
    dx[HERD_GATE_F] = herd_through_gate(u, HERD_GATE_F, dkept * u->x[HERD_GATE_C], repair);
    dx[HERD_GATE_C] = dkept * gate[HERD_GATE_F] + dx[HERD_GATE_I] * u->peephole[0] +
                      dx[HERD_GATE_F] * u->peephole[1];
}

/* y = [state, output]. */
typedef struct {
    herd_view y, peepholes;
    herd_mix x;
} herd_lstm_op;

/* What both backward ops read. Gate g of unit c is repaired by repair[g] * repair_sign[g][c]. */
typedef struct {
    herd_view peepholes, repair_sign;
    herd_mix x, dy;
    float repair[HERD_GATES];
} herd_lstm_inputs;

typedef struct {
    herd_view dx;
    herd_lstm_inputs in;
} herd_lstm_back_op;

/* The rows of a cell's statistics, and of the sums that lstm_learn takes over frames. */
enum {
    HERD_LSTM_VALUES = 0,
    HERD_LSTM_SLOPES = HERD_GATES,
    HERD_LSTM_GRADIENT = 2 * HERD_GATES,
    HERD_LSTM_SUMS = HERD_LSTM_GRADIENT + 3,
    HERD_LSTM_REPAIRS = 2 * HERD_GATES,
    HERD_LSTM_COUNT = 3 * HERD_GATES,
    HERD_LSTM_STATS,
};

/* Sets the peepholes' gradient, and adds to the statistics. */
typedef struct {
    herd_view gradient, stats;
    herd_lstm_inputs in;
} herd_lstm_learn_op;

/* One frame's share of sum number k, after the backward pass. */
HERD_INLINE float herd_cell_share(const herd_cell *u, int k) {
    if (k < HERD_LSTM_SLOPES)
        return u->gate[k];
    if (k < HERD_LSTM_GRADIENT)
        return herd_slope(herd_gate_activation(k - HERD_GATES), u->gate[k - HERD_GATES]);
    k -= HERD_LSTM_GRADIENT;
    return k < 2 ? u->dx[k] * u->x[HERD_GATE_C] : u->dx[HERD_GATE_O] * u->state;
}

HERD_INLINE void herd_finish_lstm(const herd_lstm_learn_op *op, int c, const float *sums) {
    double rows = op->in.x.rows;
    for (int k = 0; k < HERD_LSTM_GRADIENT; k++)
        herd_doubles(op->stats, k)[c] += sums[k];
    for (int k = 0; k < 3; k++)
        herd_floats(op->gradient, k)[c] = sums[HERD_LSTM_GRADIENT + k];
    for (int g = 0; g < HERD_GATES; g++)
        herd_doubles(op->stats, HERD_LSTM_REPAIRS + g)[c] +=
            rows * herd_floats(op->in.repair_sign, g)[c];
    herd_doubles(op->stats, HERD_LSTM_COUNT)[c] += rows;
}

enum {
    HERD_ROWS_SEEN,
    HERD_ROWS_CLIPPED,
    HERD_ROWS_AT_BOUNDARY,
    HERD_ROWS_ZEROED,
    HERD_ROW_TALLIES
};

/* dx = scale * dy, with each row's norm clipped to `clip`, or the row zeroed if it crosses a
 * boundary and its norm exceeds `zero`. `times` has the t of each frame; `tally` has integers. */
typedef struct {
    herd_view dx, tally, times;
    herd_mix dy;
    float scale, clip, zero;
    int interval, delay;
    herd_gather_op then; /* Optional, and done afterwards. Its row r reads only row r of dx. */
} herd_truncate_op;

HERD_INLINE int herd_floor_div(int a, int b) {
    return a / b - (a % b < 0);
}

HERD_INLINE bool herd_at_boundary(const herd_truncate_op *op, int r) {
    int sequences = op->dy.rows / op->times.cols;
    int phase = ((const int *)op->times.v)[r / sequences] - r % sequences;
    return herd_floor_div(phase, op->interval) != herd_floor_div(phase - op->delay, op->interval);
}

/* The factor for a row of dy whose squares sum as given. Sets a flag for each tally. */
HERD_INLINE float herd_truncation(const herd_truncate_op *op, bool at_boundary, float squares,
                                  int *flags) {
    float norm = fabsf(op->scale) * sqrtf(squares);
    flags[HERD_ROWS_SEEN] = 1;
    flags[HERD_ROWS_CLIPPED] = norm >= op->clip;
    flags[HERD_ROWS_AT_BOUNDARY] = at_boundary;
    flags[HERD_ROWS_ZEROED] = flags[HERD_ROWS_AT_BOUNDARY] && norm > op->zero;
    return flags[HERD_ROWS_ZEROED] ? 0 : op->scale * (norm > op->clip ? op->clip / norm : 1);
}

/* Adds a row of integers to a row of statistics, and clears it. */
typedef struct {
    herd_view stats, tally;
} herd_take_tally_op;

HERD_INLINE void herd_take_one_tally(const herd_take_tally_op *op, int c) {
    int *tally = (int *)op->tally.v + c;
    herd_doubles(op->stats, 0)[c] += *tally;
    *tally = 0;
}

#endif
