/* CPU ops: element-wise nonlinearities, their statistics and self-repair, and dropout. */
#include "ops/cpu/cpu.h"

/* Repeats a statement with `f` as a constant, so that its loop has no branch. */
#define FOR_ACTIVATION(f, which, ...) \
    if ((which) == HERD_RELU) { \
        const herd_activation f = HERD_RELU; \
        __VA_ARGS__ \
    } else if ((which) == HERD_SIGMOID) { \
        const herd_activation f = HERD_SIGMOID; \
        __VA_ARGS__ \
    } else { \
        const herd_activation f = HERD_TANH; \
        __VA_ARGS__ \
    }

HERD_VECTORISED void herd_cpu_activate(const herd_cpu *cpu, const herd_activate_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x);
    for (int r = 0; r < op->y.rows; r++) {
        const float *x = herd_read_row(xs, r);
        float *y = herd_floats(op->y, r);
        FOR_ACTIVATION(f, op->f, HERD_EACH_COL (c, op->y.cols) y[c] = herd_activate(f, x[c]);)
    }
}

HERD_VECTORISED void herd_cpu_activate_back(const herd_cpu *cpu, const herd_activate_back_op *op) {
    herd_reader dys = herd_reader_of(cpu, &op->dy);
    float *repair = HERD_NEW(cpu->cx, float, op->dx.cols);
    for (int c = 0; op->repair_sign.v && c < op->dx.cols; c++)
        repair[c] = op->repair * herd_floats(op->repair_sign, 0)[c];
    for (int r = 0; r < op->dx.rows; r++) {
        const float *dy = herd_read_row(dys, r), *y = herd_floats(op->y, r);
        float *dx = herd_floats(op->dx, r);
        FOR_ACTIVATION(f, op->f,
                       HERD_EACH_COL (c, op->dx.cols) dx[c] =
                           dy[c] * herd_slope(f, y[c]) +
                           repair[c] * herd_repair_direction(f, y[c]);)
    }
}

static bool is_sampled(herd_view stats, herd_rng_key rng_key, float chance) {
    return stats.cols > 0 && herd_stats_due(stats, 0, rng_key, chance);
}

/* Adds a count, and the rows of `sums`, to the statistics. */
static void add_stats(herd_view stats, int count, const float *sums, int rows) {
    for (int c = 0; c < stats.cols; c++) {
        herd_doubles(stats, HERD_STAT_COUNT)[c] += count;
        for (int r = 0; r < rows; r++)
            herd_doubles(stats, HERD_STAT_COUNT + 1 + r)[c] += sums[r * stats.cols + c];
    }
}

HERD_VECTORISED void herd_cpu_value_stats(const herd_cpu *cpu, const herd_value_stats_op *op) {
    if (!is_sampled(op->stats, op->rng_key, op->chance))
        return;
    herd_reader ys = herd_reader_of(cpu, &op->y);
    float *values = HERD_NEW(cpu->cx, float, 2 * op->y.cols), *slopes = values + op->y.cols;
    for (int r = 0; r < op->y.rows; r++) {
        const float *y = herd_read_row(ys, r);
        HERD_EACH_COL (c, op->y.cols)
            values[c] += y[c];
        FOR_ACTIVATION(f, op->f, HERD_EACH_COL (c, op->y.cols) slopes[c] += herd_slope(f, y[c]);)
    }
    add_stats(op->stats, op->y.rows, values, 2);
}

HERD_VECTORISED void herd_cpu_square_stats(const herd_cpu *cpu, const herd_square_stats_op *op) {
    if (!is_sampled(op->stats, op->rng_key, op->chance))
        return;
    herd_reader dys = herd_reader_of(cpu, &op->dy);
    float *squares = HERD_NEW(cpu->cx, float, op->dy.cols);
    for (int r = 0; r < op->dy.rows; r++) {
        const float *dy = herd_read_row(dys, r);
        HERD_EACH_COL (c, op->dy.cols)
            squares[c] += dy[c] * dy[c];
    }
    add_stats(op->stats, op->dy.rows, squares, 1);
}

void herd_cpu_self_repair_mask(const herd_cpu *cpu, const herd_self_repair_mask_op *op) {
    (void)cpu;
    for (int r = 0; r < op->repair_sign.rows; r++)
        for (int c = 0; c < op->repair_sign.cols; c++)
            herd_self_repair_unit(op, r, c);
}

HERD_VECTORISED void herd_cpu_dropout(const herd_cpu *cpu, const herd_dropout_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x);
    uint32_t key = herd_step_key(op->rng_key), col_step = !op->whole_rows;
    float proportion = *herd_floats(op->proportion, 0);
    for (int r = 0; r < op->y.rows; r++) {
        const float *x = herd_read_row(xs, r);
        float *y = herd_floats(op->y, r);
        uint32_t row = op->first_row + r;
        HERD_EACH_COL (c, op->y.cols)
            y[c] = x[c] * (herd_uniform(key, row, c * col_step) < proportion ? 0.0F : 1.0F);
    }
}

void herd_cpu_draw_mask(const herd_cpu *cpu, const herd_draw_mask_op *op) {
    (void)cpu;
    uint32_t key = herd_step_key(op->rng_key);
    for (int r = 0; r < op->y.rows; r++) {
        float *y = herd_floats(op->y, r);
        for (int c = 0; c < op->y.cols; c++)
            y[c] = c < op->block ? herd_mask_at(op, key, r, c) : y[c - op->block];
    }
}
