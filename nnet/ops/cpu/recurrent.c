/* CPU ops: the LSTM cell, and the truncation of its derivatives. */
#include "ops/cpu/cpu.h"

/* One frame of a cell's inputs, with a pointer for each block of columns. */
typedef struct {
    const float *x[HERD_GATES], *peephole[3], *repair[HERD_GATES], *dstate, *doutput;
    float mask[3];
} frame;

static frame read_frame(herd_reader xs, herd_view peepholes, int r) {
    int units = peepholes.cols;
    frame f = {.mask = {1, 1, 1}};
    for (int g = 0; g < HERD_GATES; g++)
        f.x[g] = herd_read_part(xs, r, g * units, units);
    for (int k = 0; k < 3; k++)
        f.peephole[k] = herd_floats(peepholes, k);
    if (xs.mix->cols > HERD_GATES * units)
        memcpy(f.mask, herd_read_part(xs, r, HERD_GATES * units, 3), sizeof f.mask);
    return f;
}

HERD_INLINE herd_cell forward(const frame *f, int c) {
    herd_cell u = {.x = {f->x[0][c], f->x[1][c], f->x[2][c], f->x[3][c], f->x[4][c]},
                   .mask = {f->mask[0], f->mask[1], f->mask[2]},
                   .peephole = {f->peephole[0][c], f->peephole[1][c], f->peephole[2][c]}};
    herd_cell_forward(&u);
    return u;
}

HERD_INLINE herd_cell backward(const frame *f, int c) {
    herd_cell u = forward(f, c);
    float repair[HERD_GATES] = {f->repair[0][c], f->repair[1][c], f->repair[2][c], f->repair[3][c],
                                f->repair[4][c]};
    herd_cell_backward(&u, f->dstate[c], f->doutput[c], repair);
    return u;
}

HERD_INLINE void store_outputs(const frame *f, int c, float *y, int units) {
    herd_cell u = forward(f, c);
    y[c] = u.state;
    y[units + c] = u.output;
}

HERD_VECTORISED void herd_cpu_lstm(const herd_cpu *cpu, const herd_lstm_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x);
    int units = op->peepholes.cols;
    for (int r = 0; r < op->y.rows; r++) {
        const frame f = read_frame(xs, op->peepholes, r);
        float *y = herd_floats(op->y, r);
        HERD_EACH_COL (c, units)
            store_outputs(&f, c, y, units);
    }
}

typedef struct {
    herd_reader xs, dys;
    herd_view peepholes;
    float *repair;
} backward_reader;

static backward_reader backward_reader_of(const herd_cpu *cpu, const herd_lstm_inputs *in) {
    int units = in->peepholes.cols;
    float *repair = HERD_NEW(cpu->cx, float, HERD_GATES *units);
    for (int g = 0; in->repair_sign.v && g < HERD_GATES; g++)
        for (int c = 0; c < units; c++)
            repair[g * units + c] = in->repair[g] * herd_floats(in->repair_sign, g)[c];
    return (backward_reader){herd_reader_of(cpu, &in->x), herd_reader_of(cpu, &in->dy),
                             in->peepholes, repair};
}

static frame read_backward_frame(const backward_reader *reader, int r) {
    int units = reader->peepholes.cols;
    frame f = read_frame(reader->xs, reader->peepholes, r);
    for (int g = 0; g < HERD_GATES; g++)
        f.repair[g] = reader->repair + g * units;
    f.dstate = herd_read_part(reader->dys, r, 0, units);
    f.doutput = herd_read_part(reader->dys, r, units, units);
    return f;
}

HERD_INLINE void store_derivatives(const frame *f, int c, float *dx, int units) {
    herd_cell u = backward(f, c);
#pragma GCC unroll HERD_GATES
    for (int g = 0; g < HERD_GATES; g++)
        dx[g * units + c] = u.dx[g];
}

HERD_VECTORISED void herd_cpu_lstm_back(const herd_cpu *cpu, const herd_lstm_back_op *op) {
    backward_reader reader = backward_reader_of(cpu, &op->in);
    int units = op->in.peepholes.cols;
    for (int r = 0; r < op->dx.rows; r++) {
        const frame f = read_backward_frame(&reader, r);
        float *dx = herd_floats(op->dx, r);
        HERD_EACH_COL (c, units)
            store_derivatives(&f, c, dx, units);
        for (int c = HERD_GATES * units; c < op->dx.cols; c++)
            dx[c] = 0;
    }
}

HERD_INLINE void add_shares(const frame *f, int c, float *sums, int units) {
    herd_cell u = backward(f, c);
#pragma GCC unroll HERD_LSTM_SUMS
    for (int k = 0; k < HERD_LSTM_SUMS; k++)
        sums[k * units + c] += herd_cell_share(&u, k);
}

HERD_VECTORISED void herd_cpu_lstm_learn(const herd_cpu *cpu, const herd_lstm_learn_op *op) {
    backward_reader reader = backward_reader_of(cpu, &op->in);
    int units = op->in.peepholes.cols;
    float *sums = HERD_NEW(cpu->cx, float, HERD_LSTM_SUMS *units);
    for (int r = 0; r < op->in.x.rows; r++) {
        const frame f = read_backward_frame(&reader, r);
        HERD_EACH_COL (c, units)
            add_shares(&f, c, sums, units);
    }
    for (int c = 0; c < units; c++) {
        float own[HERD_LSTM_SUMS];
        for (int k = 0; k < HERD_LSTM_SUMS; k++)
            own[k] = sums[k * units + c];
        herd_finish_lstm(op, c, own);
    }
}

HERD_VECTORISED void herd_cpu_truncate(const herd_cpu *cpu, const herd_truncate_op *op) {
    herd_reader dys = herd_reader_of(cpu, &op->dy);
    for (int r = 0; r < op->dy.rows; r++) {
        const float *dy = herd_read_row(dys, r);
        int flags[HERD_ROW_TALLIES];
        float *dx = herd_floats(op->dx, r);
        float factor =
            herd_truncation(op, herd_at_boundary(op, r), herd_dot(dy, dy, op->dy.cols), flags);
        HERD_EACH_COL (c, op->dy.cols)
            dx[c] = factor * dy[c];
        for (int k = 0; op->tally.v && k < HERD_ROW_TALLIES; k++)
            ((int *)op->tally.v)[k] += flags[k];
    }
    herd_cpu_gather(cpu, &op->then);
}

void herd_cpu_take_tally(const herd_cpu *cpu, const herd_take_tally_op *op) {
    (void)cpu;
    for (int c = 0; c < op->tally.cols; c++)
        herd_take_one_tally(op, c);
}
