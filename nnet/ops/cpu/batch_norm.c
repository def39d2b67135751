/* CPU ops: BatchNorm's moments and its backward pass. */
#include "ops/cpu/cpu.h"

/* sums = [the column sums of a, those of a * b]. */
HERD_INLINE void add_row(double *sums, const float *a, const float *b, int cols) {
    HERD_EACH_COL (c, cols) {
        sums[c] += a[c];
        sums[cols + c] += (double)a[c] * b[c];
    }
}

HERD_VECTORISED void herd_cpu_batch_moments(const herd_cpu *cpu, const herd_batch_moments_op *op) {
    int cols = op->transform.cols;
    herd_reader xs = herd_reader_of(cpu, &op->x);
    double *sums = HERD_NEW(cpu->cx, double, 2 * (size_t)cols);
    float *slopes = HERD_NEW(cpu->cx, float, cols);
    for (int r = 0; r < op->x.rows; r++) {
        const float *x = herd_read_row(xs, r);
        add_row(sums, x, x, cols);
        HERD_EACH_COL (c, op->relu_stats.cols)
            slopes[c] += herd_slope(HERD_RELU, x[c]);
    }
    for (int c = 0; c < cols; c++) {
        herd_finish_moments(op, c, sums[c], sums[cols + c]);
        herd_finish_relu_stats(op, c, sums[c], slopes[c]);
    }
}

/* One row of the backward pass at a time. */
typedef struct {
    const herd_batch_inputs *in;
    herd_reader xs, dys;
    float *y, *masked;
    const float *x, *dy;
} rows;

static rows rows_of(const herd_cpu *cpu, const herd_batch_inputs *in) {
    return (rows){in, herd_reader_of(cpu, &in->x), herd_reader_of(cpu, &in->dy),
                  HERD_NEW(cpu->cx, float, in->x.cols),
                  .masked = HERD_NEW(cpu->cx, float, in->x.cols)};
}

HERD_INLINE void read_row(rows *row, int r) {
    const herd_batch_inputs *in = row->in;
    const float *scale = herd_floats(in->transform, 0), *offset = herd_floats(in->transform, 1);
    const float *x = row->x = herd_read_row(row->xs, r), *dy = row->dy = herd_read_row(row->dys, r);
    float *y = row->y, *masked = row->masked;
    HERD_EACH_COL (c, in->x.cols)
        y[c] = x[c] * scale[c] + offset[c];
    if (!in->mask.v)
        return;
    const float *mask = herd_floats(in->mask, r % in->mask.rows);
    HERD_EACH_COL (c, in->x.cols)
        masked[c] = dy[c] * mask[c];
    row->dy = masked;
}

HERD_VECTORISED void herd_cpu_batch_slopes(const herd_cpu *cpu, const herd_batch_slopes_op *op) {
    int cols = op->means.cols;
    herd_batch_inputs in = op->in;
    if (op->dy_copy.v) {
        herd_cpu_gather(cpu, &(herd_gather_op){op->dy_copy, in.dy});
        in.dy.count = 1;
        in.dy.terms[0] = (herd_term){.src = op->dy_copy, .rows = in.dy.rows, .scale = 1};
    }
    rows row = rows_of(cpu, &in);
    double *sums = HERD_NEW(cpu->cx, double, 2 * (size_t)cols);
    for (int r = 0; r < op->in.dy.rows; r++) {
        read_row(&row, r);
        add_row(sums, row.dy, row.y, cols);
    }
    for (int c = 0; c < cols; c++)
        herd_finish_slopes(op, c, sums[c], sums[cols + c]);
}

/* The columns of m, once for each block of a wider row. */
static herd_view repeated(const herd_cpu *cpu, herd_view m, int cols) {
    herd_view wide = {.v = HERD_NEW(cpu->cx, float, (size_t)m.rows *cols),
                      .rows = m.rows,
                      .cols = cols,
                      .stride = cols};
    for (int r = 0; r < m.rows; r++)
        for (int c = 0; c < cols; c += m.cols)
            memcpy(herd_floats(wide, r) + c, herd_floats(m, r), m.cols * sizeof(float));
    return wide;
}

HERD_VECTORISED void herd_cpu_batch_norm_back(const herd_cpu *cpu,
                                              const herd_batch_norm_back_op *op) {
    int cols = op->dx.cols;
    herd_batch_inputs in = op->in;
    in.transform = repeated(cpu, in.transform, cols);
    herd_view means = repeated(cpu, op->means, cols);
    rows row = rows_of(cpu, &in);
    const float *scale = in.transform.v;
    const float *mean = herd_floats(means, 0), *slope = herd_floats(means, 1);
    const float *repair_sign =
        op->repair_sign.v ? op->repair_sign.v : HERD_NEW(cpu->cx, float, cols);
    float *squares = HERD_NEW(cpu->cx, float, cols);
    for (int r = 0; r < op->dx.rows; r++) {
        read_row(&row, r);
        float *dx = herd_floats(op->dx, r);
        HERD_EACH_COL (c, cols)
            dx[c] = scale[c] * (row.dy[c] - mean[c] - row.y[c] * slope[c]);
        if (op->rectified)
            HERD_EACH_COL (c, cols) {
                squares[c] += dx[c] * dx[c];
                dx[c] = dx[c] * herd_slope(HERD_RELU, row.x[c]) + op->repair * repair_sign[c];
            }
    }
    for (int c = 0; c < cols; c++)
        herd_finish_squares(op, c, squares[c]);
}
