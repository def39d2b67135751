/* CPU ops: merging and transposing columns. */
#include "ops/cpu/cpu.h"

HERD_INLINE void merge_row(const herd_merge_cols_op *op, herd_merger how, int run, float *y,
                           const float *x) {
    const int *map = op->map.v;
    for (int i = 0; i < op->y.cols / run; i++, y += run) {
        HERD_EACH_COL (c, run)
            y[c] = 0;
        for (int k = map[i]; k < map[i + 1]; k++) {
            const float *from = x + (ptrdiff_t)map[k] * run;
            bool first = k == map[i];
            HERD_EACH_COL (c, run)
                y[c] = herd_merge(how, y[c], from[c], first);
        }
        HERD_EACH_COL (c, run)
            y[c] = herd_merged(how, y[c]);
    }
}

HERD_VECTORISED void herd_cpu_merge_cols(const herd_cpu *cpu, const herd_merge_cols_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x);
    for (int r = 0; r < op->y.rows; r++) {
        float *y = herd_floats(op->y, r);
        const float *x = herd_read_row(xs, r);
        /* The constants give each loop its own code. */
        if (op->run == 1)
            merge_row(op, op->how, 1, y, x);
        else if (op->how == HERD_MERGE_SUM)
            merge_row(op, HERD_MERGE_SUM, op->run, y, x);
        else
            merge_row(op, op->how, op->run, y, x);
    }
}

void herd_cpu_merge_cols_back(const herd_cpu *cpu, const herd_merge_cols_back_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x), dys = herd_reader_of(cpu, &op->dy);
    const int *map = op->map.v;
    for (int r = 0; r < op->dx.rows; r++) {
        const float *x = herd_read_row(xs, r), *dy = herd_read_row(dys, r);
        const float *y = herd_floats(op->y, r);
        for (int c = 0; c < op->dx.cols; c++) {
            float sum = 0;
            for (int k = map[c]; k < map[c + 1]; k++)
                sum += dy[map[k]] * herd_merge_slope(op->how, x[c], y[map[k]]);
            herd_floats(op->dx, r)[c] = sum;
        }
    }
}

void herd_cpu_transpose(const herd_cpu *cpu, const herd_transpose_op *op) {
    (void)cpu;
    float factor = herd_factor(op->factor);
    for (int r = 0; r < op->y.rows; r++) {
        float *y = herd_floats(op->y, r);
        for (int c = 0; c < op->y.cols; c++)
            y[c] = factor * herd_floats(op->x, c)[r] + (op->accumulate ? y[c] : 0);
    }
}
