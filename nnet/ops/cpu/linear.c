/* CPU ops: sums, copies and products. */
#include "ops/cpu/cpu.h"

/* Puts add + bias in c, and returns BLAS's beta. */
HERD_VECTORISED static float preload(const herd_gemm_op *op) {
    size_t size = op->c.cols * sizeof(float);
    const float *bias = op->bias.v;
    for (int r = 0; r < op->c.rows; r++) {
        float *y = herd_floats(op->c, r);
        const float *add = op->add.v ? herd_floats(op->add, r) : NULL;
        if (add && bias) {
            HERD_EACH_COL (c, op->c.cols)
                y[c] = add[c] + bias[c];
        } else if (bias || (add && add != y)) {
            memcpy(y, bias ? bias : add, size);
        }
    }
    return op->add.v || bias ? 1 : 0;
}

HERD_VECTORISED void herd_cpu_gemm(const herd_cpu *cpu, const herd_gemm_op *op) {
    herd_view c = op->c, a = op->a, b = op->b;
    if (c.rows == 0 || c.cols == 0)
        return;
    cpu->blas->cblas_sgemm(CblasRowMajor, op->a_transposed ? CblasTrans : CblasNoTrans,
                           op->b_transposed ? CblasTrans : CblasNoTrans, c.rows, c.cols,
                           op->a_transposed ? a.rows : a.cols, op->scale * herd_factor(op->factor),
                           a.v, HERD_MAX(a.stride, 1), b.v, HERD_MAX(b.stride, 1), preload(op), c.v,
                           c.stride);
    for (int r = 0; op->rectify && r < c.rows; r++) {
        float *y = herd_floats(c, r);
        HERD_EACH_COL (j, c.cols)
            y[j] = herd_activate(HERD_RELU, y[j]);
    }
}

void herd_cpu_exact_gemm(const herd_cpu *cpu, const herd_exact_gemm_op *op) {
    if (!herd_constraint_due(op->rng_key, op->chance))
        return;
    herd_gemm_op product = {.c = op->c,
                            .a = op->a,
                            .b = op->b,
                            .add = op->add,
                            .scale = 1,
                            .a_transposed = op->a_transposed,
                            .b_transposed = op->b_transposed};
    if (op->a.v)
        herd_cpu_gemm(cpu, &product);
    else
        preload(&product);
    for (int r = 0; op->copy.v && r < op->c.rows; r++)
        memcpy(herd_floats(op->copy, r), herd_floats(op->c, r), op->c.cols * sizeof(float));
}

/* Rounds to the nearest, and ties to even. */
HERD_VECTORISED static void to_bf16(uint16_t *to, const float *from, int count) {
    HERD_EACH_COL (c, count) {
        uint32_t bits;
        memcpy(&bits, from + c, sizeof bits);
        to[c] = isnan(from[c]) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
}

HERD_VECTORISED static void from_bf16(float *to, const uint16_t *from, int count) {
    HERD_EACH_COL (c, count) {
        uint32_t bits = (uint32_t)from[c] << 16;
        memcpy(to + c, &bits, sizeof bits);
    }
}

/* The CPU has BF16 only here, for models that are exchanged: as the result, or as a whole mix. */
void herd_cpu_gather(const herd_cpu *cpu, const herd_gather_op *op) {
    if (op->x.count == 1 && op->x.terms[0].src.type == HERD_BF16) {
        for (int r = 0; r < op->y.rows; r++)
            from_bf16(herd_floats(op->y, r), herd_element(op->x.terms[0].src, r, 0), op->y.cols);
        return;
    }
    herd_reader x = herd_reader_of(cpu, &op->x);
    for (int r = 0; r < op->y.rows; r++)
        if (op->y.type == HERD_BF16)
            to_bf16(herd_element(op->y, r, 0), herd_read_row(x, r), op->y.cols);
        else
            memmove(herd_floats(op->y, r), herd_read_row(x, r), op->y.cols * sizeof(float));
}

HERD_VECTORISED void herd_cpu_multiply(const herd_cpu *cpu, const herd_multiply_op *op) {
    herd_reader as = herd_reader_of(cpu, &op->a), bs = herd_reader_of(cpu, &op->b);
    for (int r = 0; r < op->y.rows; r++) {
        const float *a = herd_read_row(as, r), *b = herd_read_row(bs, r);
        float *y = herd_floats(op->y, r);
        HERD_EACH_COL (c, op->y.cols)
            y[c] = a[c] * b[c];
    }
}

HERD_VECTORISED void herd_cpu_scale_cols(const herd_cpu *cpu, const herd_scale_cols_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x), adds = herd_reader_of(cpu, &op->add);
    float *scale = op->scale.v ? op->scale.v : HERD_NEW(cpu->cx, float, op->y.cols);
    for (int c = 0; !op->scale.v && c < op->y.cols; c++)
        scale[c] = 1;
    const float *offset = op->offset.v ? op->offset.v : HERD_NEW(cpu->cx, float, op->y.cols);
    for (int r = 0; r < op->y.rows; r++) {
        const float *x = herd_read_row(xs, r);
        float *y = herd_floats(op->y, r);
        HERD_EACH_COL (c, op->y.cols)
            y[c] = x[c] * scale[c] + offset[c];
        if (op->mask.v) {
            const float *mask = herd_floats(op->mask, r % op->mask.rows);
            HERD_EACH_COL (c, op->y.cols)
                y[c] *= mask[c];
        }
        if (op->add.count) {
            const float *add = herd_read_row(adds, r);
            HERD_EACH_COL (c, op->y.cols)
                y[c] += add[c];
        }
    }
}

HERD_VECTORISED void herd_cpu_sum_cols(const herd_cpu *cpu, const herd_sum_cols_op *op) {
    herd_reader xs = herd_reader_of(cpu, &op->x);
    float *totals = HERD_NEW(cpu->cx, float, op->x.cols), *sums = op->sums.v;
    for (int r = 0; r < op->x.rows; r++) {
        const float *x = herd_read_row(xs, r);
        HERD_EACH_COL (c, op->x.cols)
            totals[c] += x[c];
    }
    for (int c = 0; c < op->x.cols; c++)
        sums[c] = herd_factor(op->factor) * totals[c] + (op->accumulate ? sums[c] : 0);
}
