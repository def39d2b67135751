/* CPU ops: softmax, and the products of attention. */
#include "ops/cpu/cpu.h"

HERD_VECTORISED void herd_cpu_softmax(const herd_cpu *cpu, const herd_softmax_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x);
    int cols = op->y.cols;
    for (int r = 0; r < op->y.rows; r++) {
        const float *x = herd_read_row(xs, r);
        float *y = herd_floats(op->y, r), most = herd_largest(x, cols);
        HERD_EACH_COL (c, cols)
            y[c] = herd_exp(x[c] - most);
        float scale = 1 / herd_total(y, cols);
        HERD_EACH_COL (c, cols)
            y[c] = herd_probability(scale * y[c]);
    }
}

HERD_VECTORISED void herd_cpu_softmax_back(const herd_cpu *cpu, const herd_softmax_back_op *op) {
    herd_reader dys = herd_reader_of(cpu, &op->dy);
    for (int r = 0; r < op->dx.rows; r++) {
        const float *dy = herd_read_row(dys, r), *y = herd_floats(op->y, r);
        float *dx = herd_floats(op->dx, r), mean = herd_dot(y, dy, op->dx.cols);
        HERD_EACH_COL (c, op->dx.cols)
            dx[c] = y[c] * (dy[c] - mean);
    }
}

HERD_VECTORISED void herd_cpu_window_dots(const herd_cpu *cpu, const herd_window_dots_op *op) {
    herd_reader as = herd_reader_of(cpu, &op->a), adds = herd_reader_of(cpu, &op->add);
    for (int r = 0; r < op->dots.rows; r++) {
        const float *a = herd_read_row(as, r), *add = herd_read_row(adds, r);
        for (int i = 0; i < op->window.positions; i++) {
            int row = herd_window_row(&op->window, r, i);
            float dot = row < 0 ? 0 : herd_dot(a, herd_floats(op->b, row), op->b.cols);
            herd_floats(op->dots, r)[i] = add[i] + op->scale * dot;
        }
    }
}

HERD_VECTORISED void herd_cpu_window_sums(const herd_cpu *cpu, const herd_window_sums_op *op) {
    (void)cpu;
    for (int r = 0; r < op->y.rows; r++) {
        float *y = herd_floats(op->y, r);
        memset(y, 0, op->y.cols * sizeof *y);
        for (int i = 0; i < op->window.positions; i++) {
            int row = herd_window_row(&op->window, r, i);
            if (row < 0)
                continue;
            const float *x = herd_floats(op->x, row);
            float weight = op->scale * herd_floats(op->weights, op->transposed ? row : r)[i];
            HERD_EACH_COL (c, op->y.cols)
                y[c] += weight * x[c];
        }
    }
}

void herd_cpu_weight_stats(const herd_cpu *cpu, const herd_weight_stats_op *op) {
    (void)cpu;
    for (int c = 0; c < op->weights.cols && herd_bernoulli(op->rng_key, op->chance); c++) {
        float sum = 0, entropy = 0;
        for (int r = 0; r < op->weights.rows; r++) {
            sum += herd_floats(op->weights, r)[c];
            entropy += herd_entropy_term(herd_floats(op->weights, r)[c]);
        }
        herd_add_weight_stats(op, c, sum, entropy);
    }
}
