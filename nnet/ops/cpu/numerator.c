/* CPU ops: the chain numerator. */
#include "ops/cpu/cpu.h"

static void advance(const herd_numerator_op *op, bool backward, int number) {
    herd_num_step step = *herd_num_step_at(op, number);
    herd_num_span span = backward ? step.from : step.to;
    double *cells = herd_doubles(backward ? op->betas : op->alphas, 0);
    int row = herd_num_row(op, number);
    for (int s = span.first; s < span.end; s++)
        cells[s + span.shift] = herd_log_value(herd_num_gather(op, backward, step, row, s, 0, 1));
}

static double forward(const herd_numerator_op *op, herd_num_piece piece) {
    herd_num_span start = herd_num_step_at(op, piece.first_step)->from;
    herd_num_span last = herd_num_step_at(op, piece.end_step - 1)->to;
    herd_doubles(op->alphas, 0)[start.first + start.shift] = 0;
    for (int step = piece.first_step; step < piece.end_step; step++)
        advance(op, false, step);
    herd_logsumexp total = herd_log_term(-INFINITY);
    for (int s = last.first; s < last.end; s++)
        total = herd_logsumexp_add(total, herd_num_ending(op, last, s));
    return herd_log_value(total);
}

static void share_out(const herd_numerator_op *op, int number) {
    herd_num_step step = *herd_num_step_at(op, number);
    const herd_num_arc *arcs = op->arcs.v;
    int row = herd_num_row(op, number), end = herd_num_state_at(op, step.from.end)->first_arc;
    float *posteriors = memset(herd_floats(op->posteriors, row), 0, op->y.cols * sizeof(float));
    for (int i = herd_num_state_at(op, step.from.first)->first_arc; i < end; i++)
        posteriors[arcs[i].pdf] += herd_num_posterior(op, step, row, arcs[i]);
}

static void backward(const herd_numerator_op *op, herd_num_piece piece) {
    herd_num_span last = herd_num_step_at(op, piece.end_step - 1)->to;
    for (int s = last.first; s < last.end; s++)
        herd_doubles(op->betas, 0)[s + last.shift] = herd_num_state_at(op, s)->final;
    for (int step = piece.end_step - 1; step >= piece.first_step; step--) {
        share_out(op, step);
        if (step > piece.first_step)
            advance(op, true, step);
    }
}

void herd_cpu_numerator(const herd_cpu *cpu, const herd_numerator_op *op) {
    (void)cpu;
    for (int i = 0; i < op->sequences; i++) {
        herd_num_piece piece = ((const herd_num_piece *)op->pieces.v)[i];
        bool used = piece.end_step > piece.first_step;
        herd_doubles(op->totals, 0)[i] = used ? forward(op, piece) : 0;
        if (used && op->posteriors.v)
            backward(op, piece);
    }
}
