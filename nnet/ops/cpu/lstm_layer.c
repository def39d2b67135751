/* CPU ops: a projected LSTM layer, as the ordinary ops of one time step after another. */
#include <stdlib.h>

#include "ops/cpu/cpu.h"

typedef struct {
    int first, count;
} row_range;

/* The rows of the step that comes after `done` rows, in the order in which row r - delay is ready
 * before row r. */
static row_range step_after(int done, int rows, int delay) {
    int count = HERD_MIN(abs(delay), rows - done);
    return (row_range){delay > 0 ? done : rows - done - count, count};
}

static herd_view rows_at(herd_view m, row_range step, int shift) {
    return herd_rows(m, step.first + shift, step.count);
}

static herd_mix rows_of_mix(herd_mix mix, row_range step) {
    herd_mix part = {.rows = step.count, .cols = mix.cols, .sequences = 1};
    for (const herd_term *term = mix.terms; term < mix.terms + mix.count; term++) {
        int from = HERD_MAX(step.first, term->row);
        int count = HERD_MIN(step.first + step.count, term->row + term->rows) - from;
        if (count > 0)
            part.terms[part.count++] =
                (herd_term){.src = herd_rows(term->src, from - term->row, count),
                            .row = from - step.first,
                            .rows = count,
                            .col = term->col,
                            .scale = term->scale};
    }
    return part;
}

static void add_term(herd_mix *mix, herd_view src, int row, int col) {
    mix->terms[mix->count++] =
        (herd_term){.src = src, .row = row, .rows = src.rows, .col = col, .scale = 1};
}

void herd_cpu_lstm_layer(const herd_cpu *cpu, const herd_lstm_layer_op *op) {
    const herd_lstm_recurrence *link = &op->recurrence;
    int cells = link->projection.rows, outputs = link->projection.cols;
    herd_view kept = herd_cols(op->projected, 0, link->recurrent.rows);
    for (int done = 0; done < op->gates.rows; done += abs(link->delay)) {
        row_range step = step_after(done, op->gates.rows, link->delay);
        herd_view gates = rows_at(op->gates, step, 0), y = rows_at(op->cell.y, step, 0);
        for (int r = 0; op->bias.cols > outputs && r < gates.rows; r++)
            HERD_EACH_COL (c, gates.cols)
                herd_floats(gates, r)[c] += herd_floats(op->bias, 0)[outputs + c];
        if (done)
            herd_cpu_gemm(cpu, &(herd_gemm_op){.c = gates,
                                               .a = rows_at(kept, step, -link->delay),
                                               .b = link->recurrent,
                                               .add = gates,
                                               .scale = link->scale});
        herd_cpu_lstm(cpu, &(herd_lstm_op){y, op->cell.peepholes, rows_of_mix(op->cell.x, step)});
        herd_cpu_gemm(cpu, &(herd_gemm_op){.c = rows_at(op->projected, step, 0),
                                           .a = herd_cols(y, cells, cells),
                                           .b = link->projection,
                                           .bias = herd_cols(op->bias, 0, outputs),
                                           .scale = 1});
    }
}

static void multiply_back(const herd_cpu *cpu, herd_view dx, herd_view dy, herd_view weights) {
    herd_cpu_gemm(
        cpu, &(herd_gemm_op){.c = dx, .a = dy, .b = weights, .scale = 1, .b_transposed = true});
}

/* Truncates what comes back to a step from the one that read it, and returns the whole derivative
 * of the step's projection. */
static herd_view truncate_step(const herd_cpu *cpu, const herd_lstm_layer_back_op *op,
                               row_range step) {
    const herd_lstm_recurrence *link = &op->recurrence;
    int cells = link->projection.rows, shift = -herd_first_truncated_row(op);
    int sequences = op->truncation.dy.rows / op->truncation.times.cols;
    herd_view later = rows_at(op->dx, step, link->delay);
    herd_view drecurrent = rows_at(op->drecurrent, step, link->delay);
    multiply_back(cpu, drecurrent, herd_cols(later, 0, HERD_GATE_C * cells), link->recurrent);

    herd_truncate_op part = op->truncation;
    part.dx = rows_at(part.dx, step, shift);
    part.times = herd_cols(part.times, (step.first + shift) / sequences, step.count / sequences);
    part.dy = (herd_mix){.rows = step.count, .cols = part.dx.cols};
    add_term(&part.dy, herd_cols(later, HERD_GATE_C * cells, cells), 0, 0);
    add_term(&part.dy, drecurrent, 0, cells);
    part.then.y = herd_rows(op->step_sum, 0, step.count);
    part.then.x = (herd_mix){.rows = step.count, .cols = op->step_sum.cols};
    add_term(&part.then.x, herd_cols(part.dx, cells, drecurrent.cols), 0, 0);
    add_term(&part.then.x, rows_at(op->dprojected, step, 0), 0, 0);
    herd_cpu_truncate(cpu, &part);
    return part.then.y;
}

void herd_cpu_lstm_layer_back(const herd_cpu *cpu, const herd_lstm_layer_back_op *op) {
    const herd_lstm_recurrence *link = &op->recurrence;
    int cells = link->projection.rows, rows = op->dx.rows;
    if (!rows)
        return;
    herd_lstm_learn_op learn = op->learn;
    learn.in.dy = (herd_mix){.rows = rows, .cols = 2 * cells};
    add_term(&learn.in.dy, herd_cols(op->truncation.dx, 0, cells), herd_first_truncated_row(op), 0);
    add_term(&learn.in.dy, op->doutput, 0, cells);
    for (int done = 0; done < rows; done += abs(link->delay)) {
        row_range step = step_after(done, rows, -link->delay);
        multiply_back(cpu, rows_at(op->doutput, step, 0),
                      done ? truncate_step(cpu, op, step) : rows_at(op->dprojected, step, 0),
                      link->projection);
        herd_lstm_back_op cell = {rows_at(op->dx, step, 0), learn.in};
        cell.in.x = rows_of_mix(learn.in.x, step);
        cell.in.dy = rows_of_mix(learn.in.dy, step);
        herd_cpu_lstm_back(cpu, &cell);
    }
    herd_cpu_lstm_learn(cpu, &learn);
}
