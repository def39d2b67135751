/* CPU ops: the end of a step in FP16. */
#include "ops/cpu/cpu.h"

void herd_cpu_copy_stats(const herd_cpu *cpu, const herd_copy_stats_op *op) {
    (void)cpu;
    for (int r = 0; r < op->to.rows; r++)
        for (int c = 0; c < op->to.cols; c++)
            herd_copy_stat(op, r, c);
}

void herd_cpu_adjust_loss_scale(const herd_cpu *cpu, const herd_adjust_loss_scale_op *op) {
    (void)cpu;
    herd_next_loss_scale(op);
}
