/* CPU ops: the end of a step in FP16. */
#include <string.h>

#include "ops/cpu/cpu.h"

void herd_cpu_copy_stats(const herd_cpu *cpu, const herd_copy_stats_op *op) {
    (void)cpu;
    if (!herd_copy_is_due(op))
        return;
    for (int r = 0; r < op->to.rows; r++)
        memcpy(herd_doubles(op->to, r), herd_doubles(op->from, r), op->to.cols * sizeof(double));
}

void herd_cpu_adjust_loss_scale(const herd_cpu *cpu, const herd_adjust_loss_scale_op *op) {
    (void)cpu;
    herd_next_loss_scale(op);
}
