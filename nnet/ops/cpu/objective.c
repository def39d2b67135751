/* CPU ops: frame-level objectives, and expanding sparse targets. */
#include "ops/cpu/cpu.h"

HERD_INLINE int first_largest(const float *x, int count) {
    float most = herd_largest(x, count);
    for (int c = 0; c < count; c++)
        if (x[c] == most)
            return c;
    return 0;
}

HERD_VECTORISED void herd_cpu_score(const herd_cpu *cpu, const herd_score_op *op) {
    herd_reader ys = herd_reader_of(cpu, &op->y), targets = herd_reader_of(cpu, &op->targets);
    int cols = op->y.cols;
    float *error = HERD_NEW(cpu->cx, float, cols);
    for (int r = 0; r < op->y.rows; r++) {
        const float *y = herd_read_row(ys, r), *target = herd_read_row(targets, r);
        if (op->quadratic) {
            HERD_EACH_COL (c, cols)
                error[c] = target[c] - y[c];
        }
        *(herd_row_score *)herd_element(op->scores, r, 0) = (herd_row_score){
            op->quadratic ? -0.5F * herd_dot(error, error, cols) : herd_dot(y, target, cols),
            herd_total(target, cols), first_largest(target, cols), first_largest(y, cols)};
        if (op->dy.v)
            memmove(herd_floats(op->dy, r), op->quadratic ? error : target, cols * sizeof *y);
    }
}

static herd_mix whole(herd_view m) {
    return (herd_mix){.rows = m.rows,
                      .cols = m.cols,
                      .sequences = 1,
                      .count = 1,
                      .terms = {{.src = m, .rows = m.rows, .scale = 1}}};
}

void herd_cpu_cross_entropy(const herd_cpu *cpu, const herd_cross_entropy_op *op) {
    herd_mix targets = whole(op->targets);
    herd_cpu_log_softmax(cpu, &(herd_log_softmax_op){op->dx, whole(op->x)});
    herd_cpu_score(cpu,
                   &(herd_score_op){.scores = op->scores, .y = whole(op->dx), .targets = targets});
    herd_cpu_log_softmax_back(cpu, &(herd_log_softmax_back_op){op->dx, op->dx, targets});
}

void herd_cpu_expand(const herd_cpu *cpu, const herd_expand_op *op) {
    (void)cpu;
    const int *starts = op->starts.v;
    const herd_sparse_entry *entries = op->entries.v;
    for (int r = 0; r < op->y.rows; r++) {
        float *y = memset(herd_floats(op->y, r), 0, op->y.cols * sizeof *y);
        for (int i = starts[r]; i < starts[r + 1]; i++)
            y[entries[i].col] += entries[i].value;
    }
}
