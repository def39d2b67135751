/* CPU ops: gradient clipping and its self-repair. */
#include "ops/cpu/cpu.h"

HERD_VECTORISED void herd_cpu_clip(const herd_cpu *cpu, const herd_clip_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x), dys = herd_reader_of(cpu, &op->dy);
    int cols = op->dx.cols;
    float *excess = HERD_NEW(cpu->cx, float, cols);
    for (int r = 0; r < op->dx.rows; r++) {
        const float *x = herd_read_row(xs, r), *dy = herd_read_row(dys, r);
        float *dx = herd_floats(op->dx, r), row_clip = herd_row_clip(op, herd_dot(dy, dy, cols));
        for (int c = 0; c < cols; c++) {
            dx[c] = herd_clipped(op, dy[c], row_clip);
            excess[c] = herd_excess(x[c], op->target);
        }
        herd_set_row_stats(op, r, row_clip, herd_dot(dx, dx, cols), herd_dot(excess, excess, cols),
                           herd_dot(dx, excess, cols));
    }
}

HERD_VECTORISED void herd_cpu_clip_repair(const herd_cpu *cpu, const herd_clip_repair_op *op) {
    float sums[HERD_ROW_STATS] = {0}, after = 0;
    for (int r = 0; r < op->dx.rows; r++)
        for (int k = 0; k < HERD_ROW_STATS; k++)
            sums[k] += herd_floats(op->row_stats, r)[k];
    herd_plan_clip_repair(op, sums);
    for (int r = 0; r < op->dx.rows; r++)
        after += herd_repaired_norm(op, r);
    herd_keep_norms(op, sums[HERD_ROW_STAT_NORM], after);
    herd_reader xs = herd_reader_of(cpu, &op->x);
    for (int r = 0; r < op->dx.rows; r++) {
        const float *x = herd_read_row(xs, r);
        float *dx = herd_floats(op->dx, r);
        for (int c = 0; c < op->dx.cols; c++)
            dx[c] = herd_repaired(op, dx[c], x[c]);
    }
}
