/* CPU ops: the GRU cell. */
#include "ops/cpu/cpu.h"

static const float *diagonal_of(const herd_cpu *cpu, herd_view diagonal, int cells) {
    return diagonal.v ? diagonal.v : HERD_NEW(cpu->cx, float, cells);
}

HERD_VECTORISED void herd_cpu_gru(const herd_cpu *cpu, const herd_gru_op *op) {
    herd_reader zs = herd_reader_of(cpu, &op->z), olds = herd_reader_of(cpu, &op->old);
    herd_reader drives = herd_reader_of(cpu, &op->drive);
    int cells = op->z.cols;
    const float *diagonal = diagonal_of(cpu, op->diagonal, cells);
    for (int r = 0; r < op->y.rows; r++) {
        const float *z = herd_read_row(zs, r), *old = herd_read_row(olds, r);
        const float *drive = herd_read_row(drives, r);
        float *y = herd_floats(op->y, r);
        HERD_EACH_COL (c, cells) {
            y[c] = herd_tanh(drive[c] + diagonal[c] * old[c]);
            y[cells + c] = herd_gru_state(z[c], y[c], old[c]);
        }
    }
}

HERD_VECTORISED void herd_cpu_gru_back(const herd_cpu *cpu, const herd_gru_back_op *op) {
    herd_reader zs = herd_reader_of(cpu, &op->z), olds = herd_reader_of(cpu, &op->old);
    herd_reader dys = herd_reader_of(cpu, &op->dy);
    int cells = op->z.cols;
    const float *diagonal = diagonal_of(cpu, op->diagonal, cells);
    for (int r = 0; r < op->dx.rows; r++) {
        const float *z = herd_read_row(zs, r), *old = herd_read_row(olds, r);
        const float *h = herd_floats(op->h, r), *dy = herd_read_row(dys, r);
        float *dx = herd_floats(op->dx, r);
#pragma GCC unroll HERD_GRU_PARTS
        for (int part = 0; part < HERD_GRU_PARTS; part++) {
            HERD_EACH_COL (c, cells)
                dx[part * cells + c] = herd_gru_derivative(
                    (herd_gru_unit){z[c], old[c], diagonal[c], h[c], dy[c], dy[cells + c]}, part);
        }
    }
}
