/* CPU ops: l2, max-change, the update and the orthonormal constraint. */
#include "ops/cpu/cpu.h"

HERD_VECTORISED void herd_cpu_l2_and_norm(const herd_cpu *cpu, const herd_l2_and_norm_op *op) {
    (void)cpu;
    float l2 = op->params.v ? herd_l2_factor(op) : 0;
    double squares = 0;
    for (int r = 0; r < op->delta.rows; r++) {
        float *delta = herd_floats(op->delta, r);
        if (l2 != 0) {
            const float *params = herd_floats(op->params, r);
            HERD_EACH_COL (c, op->delta.cols)
                delta[c] += l2 * params[c];
        }
        squares += herd_dot(delta, delta, op->delta.cols);
    }
    *herd_floats(op->squares, 0) = (float)squares;
}

void herd_cpu_max_change(const herd_cpu *cpu, const herd_max_change_op *op) {
    (void)cpu;
    float *own = herd_floats(op->report, 0), squares = 0;
    for (int c = 0; c < op->squares.cols; c++) {
        own[c] = herd_own_limit(op, c);
        squares += own[c] * own[c] * herd_floats(op->squares, 0)[c];
    }
    float joint = herd_joint_limit(op, squares);
    for (int c = 0; c < op->squares.cols; c++)
        herd_floats(op->factors, 0)[c] = own[c] * joint;
}

HERD_VECTORISED void herd_cpu_apply(const herd_cpu *cpu, const herd_apply_op *op) {
    (void)cpu;
    const float *factors = op->factors.v, keep = factors[op->factors.cols - 1];
    int cols = op->params.cols;
    for (int r = 0; r < op->params.rows; r++) {
        float *params = herd_floats(op->params, r), *delta = herd_floats(op->delta, r);
        float factor = factors[((const int *)op->owners.v)[r]];
        if (factor != 0) {
            HERD_EACH_COL (c, cols)
                params[c] += factor * delta[c];
        }
        if (op->keep) {
            HERD_EACH_COL (c, cols)
                delta[c] = keep != 0 ? keep * delta[c] : 0;
        }
        if (op->shadow.v)
            memcpy(herd_floats(op->shadow, r), params, cols * sizeof *params);
    }
}

void herd_cpu_apply_stats(const herd_cpu *cpu, const herd_apply_stats_op *op) {
    (void)cpu;
    for (int r = 0; r < op->stats.rows; r++)
        for (int c = 0; c < op->stats.cols; c++)
            herd_apply_stat(op, r, c);
}

void herd_cpu_orthonormal(const herd_cpu *cpu, const herd_orthonormal_op *op) {
    (void)cpu;
    if (!herd_constraint_due(op->rng_key, op->chance))
        return;
    int n = op->gram.rows;
    double trace = 0, squares = 0;
    for (int r = 0; r < n; r++) {
        const float *row = herd_floats(op->gram, r);
        trace += row[r];
        squares += herd_dot(row, row, n);
    }
    herd_orthonormal_step step = herd_orthonormal_plan(op, (float)trace, (float)squares);
    for (int r = 0; r < n; r++) {
        float *row = herd_floats(op->gram, r);
        row[r] -= step.square;
        HERD_EACH_COL (c, n)
            row[c] *= step.factor;
    }
}
