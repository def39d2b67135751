/* CPU ops: spliced products. The planner gives them only to GPUs, so these are plain references. */
#include "ops/cpu/cpu.h"

/* Copies window p of a term's row r, times the term's scale. False if the term lacks that row. */
static bool read_window(const herd_mix *x, const herd_term *term, herd_windows windows, int r,
                        int p, float *window) {
    int row = herd_spliced_row(term, x->sequences, r), first = windows.first + p * windows.step;
    for (int k = 0; row >= 0 && k < windows.width; k++) {
        bool inside = first + k >= 0 && first + k < term->src.cols;
        window[k] = inside ? term->scale * herd_floats(term->src, row)[first + k] : 0;
    }
    return row >= 0;
}

HERD_VECTORISED static void add_scaled(float *to, float scale, const float *from, int count) {
    HERD_EACH_COL (c, count)
        to[c] += scale * from[c];
}

HERD_VECTORISED static void add_product(const herd_spliced_gemm_op *op, int first_row,
                                        const float *window, float *y) {
    for (int c = 0; op->w_transposed && c < op->y.cols; c++)
        y[c] += herd_dot(window, herd_floats(op->w, first_row + c), op->windows.width);
    for (int k = 0; !op->w_transposed && k < op->windows.width; k++)
        add_scaled(y, window[k], herd_floats(op->w, first_row + k), op->y.cols);
}

void herd_cpu_spliced_gemm(const herd_cpu *cpu, const herd_spliced_gemm_op *op) {
    float *window = HERD_NEW(cpu->cx, float, op->windows.width);
    herd_mix add = op->add;
    add.rows = op->y.rows;
    add.cols = op->y.cols;
    herd_cpu_gather(cpu, &(herd_gather_op){op->y, add});
    for (int r = 0, count = op->windows.count; r < op->y.rows; r++) {
        float *y = herd_floats(op->y, r);
        if (op->bias.v)
            add_scaled(y, 1, op->bias.v, op->y.cols);
        for (const herd_term *t = op->x.terms; t < op->x.terms + op->x.count; t++)
            if (read_window(&op->x, t, op->windows, r / count, r % count, window))
                add_product(op, t->col, window, y);
        for (int c = 0; op->rectify && c < op->y.cols; c++)
            y[c] = herd_activate(HERD_RELU, y[c]);
    }
    if (op->moments.transform.v)
        herd_cpu_batch_moments(cpu, &op->moments);
    if (op->slopes.means.v)
        herd_cpu_batch_slopes(cpu, &op->slopes);
}

void herd_cpu_spliced_gradient(const herd_cpu *cpu, const herd_spliced_gradient_op *op) {
    int width = op->windows.width, outputs = op->dy.cols / op->windows.count;
    float *window = HERD_NEW(cpu->cx, float, width);
    for (int r = 0; r < op->gradient.rows; r++)
        memset(herd_floats(op->gradient, r), 0, width * sizeof(float));
    for (const herd_term *t = op->x.terms; t < op->x.terms + op->x.count; t++)
        for (int r = 0; r < op->dy.rows; r++)
            for (int p = 0; p < op->windows.count; p++) {
                bool present = read_window(&op->x, t, op->windows, r, p, window);
                for (int n = 0; present && n < outputs; n++)
                    add_scaled(herd_floats(op->gradient, t->col + n),
                               herd_floats(op->dy, r)[p * outputs + n], window, width);
            }
}
