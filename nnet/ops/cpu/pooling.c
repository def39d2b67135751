/* CPU ops: means and deviations over time. */
#include "ops/cpu/cpu.h"

HERD_VECTORISED void herd_cpu_power_sums(const herd_cpu *cpu, const herd_power_sums_op *op) {
    (void)cpu;
    int dim = op->x.cols, squared = herd_has_squares(op->sums.cols, dim) ? dim : 0;
    for (int r = 0; r < op->sums.rows; r++) {
        herd_sources sources = herd_sources_of(op->x.terms, op->x.sequences, r);
        float *sums = herd_floats(op->sums, r);
        memset(sums, 0, op->sums.cols * sizeof *sums);
        sums[0] = (float)sources.count;
        for (int i = 0; i < sources.count; i++) {
            const float *x = herd_floats(op->x.terms->src, herd_source_row(sources, i));
            HERD_EACH_COL (c, dim)
                sums[1 + c] += x[c];
            HERD_EACH_COL (c, squared)
                sums[1 + dim + c] += x[c] * x[c];
        }
    }
}

HERD_VECTORISED void herd_cpu_power_sums_back(const herd_cpu *cpu,
                                              const herd_power_sums_back_op *op) {
    herd_reader reader = herd_reader_of(cpu, &op->dsums);
    int dim = op->dx.cols, squared = herd_has_squares(op->dsums.cols, dim) ? dim : 0;
    for (int r = 0; r < op->dx.rows; r++) {
        const float *dsums = herd_read_row(reader, r), *x = herd_floats(op->x, r);
        float *dx = herd_floats(op->dx, r);
        memcpy(dx, dsums + 1, dim * sizeof *dx);
        HERD_EACH_COL (c, squared)
            dx[c] += 2 * x[c] * dsums[1 + dim + c];
    }
}

void herd_cpu_mean_stddev(const herd_cpu *cpu, const herd_mean_stddev_op *op) {
    (void)cpu;
    const herd_pooled *in = &op->in;
    for (int r = 0; r < op->y.rows; r++) {
        float *y = herd_floats(op->y, r);
        for (int c = 0; c < in->log_counts; c++)
            *y++ = logf(*herd_floats(in->sums, r));
        for (int c = 0; c < in->dim; c++) {
            herd_mean_stddev s = herd_mean_stddev_at(in, r, c);
            y[c] = s.mean;
            if (herd_has_squares(in->sums.cols, in->dim))
                y[in->dim + c] = s.deviation;
        }
    }
}

void herd_cpu_mean_stddev_back(const herd_cpu *cpu, const herd_mean_stddev_back_op *op) {
    herd_reader dys = herd_reader_of(cpu, &op->dy);
    int dim = op->in.dim;
    bool squares = herd_has_squares(op->dsums.cols, dim);
    for (int r = 0; r < op->dsums.rows; r++) {
        const float *dy = herd_read_row(dys, r) + op->in.log_counts;
        for (int c = 0; c < dim; c++)
            herd_mean_stddev_backward(op, r, c, dy[c], squares ? dy[dim + c] : 0);
    }
}
