/* CPU ops: Normalize and LogSoftmax. */
#include "ops/cpu/cpu.h"

HERD_VECTORISED void herd_cpu_normalize(const herd_cpu *cpu, const herd_normalize_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x);
    int cols = op->x.cols;
    for (int r = 0; r < op->y.rows; r++) {
        const float *x = herd_read_row(xs, r);
        float *y = herd_floats(op->y, r);
        float scale = herd_normalizer(herd_dot(x, x, cols), cols, op->rms);
        HERD_EACH_COL (c, cols)
            y[c] = scale * x[c];
        if (op->y.cols > cols)
            y[cols] = logf(op->rms / scale);
    }
}

HERD_VECTORISED void herd_cpu_normalize_terms(const herd_cpu *cpu,
                                              const herd_normalize_terms_op *op) {
    (void)cpu;
    for (int r = 0; r < op->y.rows; r++)
        for (const herd_term *t = op->x.terms; t < op->x.terms + op->x.count; t++) {
            float *y = herd_floats(op->y, r) + t->col, constant = t->src.v ? 0 : t->scale;
            int cols = t->src.cols;
            herd_sources sources = herd_sources_of(t, op->x.sequences, r);
            HERD_EACH_COL (c, cols)
                y[c] = constant;
            for (int i = 0; t->src.v && i < sources.count; i++) {
                const float *x = herd_floats(t->src, herd_source_row(sources, i));
                float scale = t->scale * herd_normalizer(herd_dot(x, x, cols), cols, op->rms);
                HERD_EACH_COL (c, cols)
                    y[c] += scale * x[c];
            }
        }
}

HERD_VECTORISED void herd_cpu_normalize_back(const herd_cpu *cpu,
                                             const herd_normalize_back_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x), dys = herd_reader_of(cpu, &op->dy);
    int cols = op->x.cols;
    for (int r = 0; r < op->dx.rows; r++) {
        const float *x = herd_read_row(xs, r), *dy = herd_read_row(dys, r);
        float *dx = herd_floats(op->dx, r), squares = herd_dot(x, x, cols);
        float scale = herd_normalizer(squares, cols, op->rms);
        float slope = herd_normalizer_slope(squares, herd_dot(x, dy, cols),
                                            op->dy.cols > cols ? dy[cols] : 0, cols, op->rms);
        HERD_EACH_COL (c, cols)
            dx[c] = scale * dy[c] + slope * x[c];
        if (!op->relu_dx.v)
            continue;
        float *relu_dx = herd_floats(op->relu_dx, r);
        const float *repair_sign = op->repair_sign.v;
        HERD_EACH_COL (c, cols)
            relu_dx[c] = dx[c] * herd_slope(HERD_RELU, x[c]) + op->repair * repair_sign[c];
    }
}

HERD_VECTORISED void herd_cpu_log_softmax(const herd_cpu *cpu, const herd_log_softmax_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x);
    for (int r = 0; r < op->y.rows; r++) {
        const float *x = herd_read_row(xs, r);
        float *y = herd_floats(op->y, r), most = herd_largest(x, op->y.cols), sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int c = 0; c < op->y.cols; c++)
            sum += herd_exp(x[c] - most);
        float log_sum = logf(sum);
        HERD_EACH_COL (c, op->y.cols)
            y[c] = x[c] - most - log_sum;
    }
}

HERD_VECTORISED void herd_cpu_log_softmax_back(const herd_cpu *cpu,
                                               const herd_log_softmax_back_op *op) {
    herd_reader dys = herd_reader_of(cpu, &op->dy);
    for (int r = 0; r < op->dx.rows; r++) {
        const float *dy = herd_read_row(dys, r), *y = herd_floats(op->y, r);
        float *dx = herd_floats(op->dx, r), sum = herd_total(dy, op->dx.cols);
        HERD_EACH_COL (c, op->dx.cols)
            dx[c] = dy[c] - sum * herd_exp(y[c]);
    }
}
