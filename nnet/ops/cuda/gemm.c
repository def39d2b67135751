/* Matrix products through cuBLASLt. */
#include <stdio.h>

#include "ops/cuda/gemm_plan.h"

/* One side of a matrix, which may be absent, and the zeros that lie beyond it. */
typedef struct {
    int *length, padding;
} side;

static side side_of(herd_view *m, bool rows) {
    return (side){rows ? &m->rows : &m->cols, !m->v ? HERD_PAD : rows ? m->pad_rows : m->pad_cols};
}

/* Extends sides of one length over the padding that they all have, to the roundest size there. */
static void widen(const side *sides, int count) {
    int length = *sides[0].length, padding = HERD_PAD, multiple = HERD_PAD;
    for (int i = 0; i < count; i++)
        padding = HERD_MIN(padding, sides[i].padding);
    while (herd_round_up(length, multiple) > length + padding)
        multiple /= 2;
    for (int i = 0; i < count; i++)
        *sides[i].length = herd_round_up(length, multiple);
}

static herd_gemm_op widened(herd_gemm_op op) {
    side rows[] = {side_of(&op.c, true), side_of(&op.a, !op.a_transposed), side_of(&op.add, true)};
    side cols[] = {side_of(&op.c, false), side_of(&op.b, op.b_transposed), side_of(&op.add, false),
                   side_of(&op.bias, false)};
    side depth[] = {side_of(&op.a, op.a_transposed), side_of(&op.b, !op.b_transposed)};
    if (!op.bias.v)
        widen(rows, HERD_LEN(rows));
    widen(cols, HERD_LEN(cols));
    widen(depth, HERD_LEN(depth));
    return op;
}

static int alignment_of(herd_view m) {
    uintptr_t bits =
        (uintptr_t)m.v | (uintptr_t)m.stride * herd_type_size(m.type) | HERD_GEMM_ALIGNED;
    return (int)(bits & -bits);
}

static bool loss_scales_cancel(const herd_gemm_op *op) {
    return !!op->a.loss_scale + !!op->b.loss_scale == !!op->c.loss_scale;
}

static bool has_alpha_on_device(const herd_gemm_op *op) {
    return op->factor.v || !loss_scales_cancel(op);
}

static herd_gemm_shape shape_of(const herd_gpu *gpu, const herd_gemm_op *op, int parts) {
    herd_gemm_shape s = {.parts = parts,
                         .a_transposed = op->a_transposed,
                         .b_transposed = op->b_transposed,
                         .tf32 = herd_gemm_uses_tf32(gpu, op->a.type),
                         .epilogue = (op->bias.v ? CUBLASLT_EPILOGUE_BIAS : 0) |
                                     (op->rectify ? CUBLASLT_EPILOGUE_RELU : 0),
                         .scalars_on_device = has_alpha_on_device(op)};
    herd_view views[] = {[HERD_GEMM_B] = op->b,
                         [HERD_GEMM_A] = op->a,
                         [HERD_GEMM_ADD] = op->add.v ? op->add : op->c,
                         [HERD_GEMM_C] = op->c};
    for (int k = 0; k < HERD_GEMM_OPERANDS; k++)
        s.operands[k] = (herd_gemm_operand){.rows = views[k].rows,
                                            .cols = views[k].cols,
                                            .stride = views[k].stride,
                                            .type = views[k].type,
                                            .alignment = alignment_of(views[k])};
    return s;
}

static bool suits_library(const herd_gemm_op *op) {
    return op->a.rows > 0 && op->a.cols > 0 && op->a.type == op->b.type &&
           (!op->add.v || (op->add.type == op->c.type && op->add.loss_scale == op->c.loss_scale)) &&
           (!op->bias.v || (op->bias.type == op->c.type && !op->c.loss_scale &&
                            (uintptr_t)op->bias.v % HERD_GEMM_ALIGNED == 0));
}

static const float *alpha_of(herd_gpu *gpu, const herd_gemm_op *op) {
    if (!has_alpha_on_device(op))
        return &op->scale;
    if (op->scale == 1 && loss_scales_cancel(op))
        return op->factor.v;
    float *alpha = herd_cuda_workspace(gpu, sizeof *alpha);
    herd_cuda_gemm_alpha(gpu, op, alpha);
    return alpha;
}

/* False if the library has no way to do it. */
static bool multiply(herd_gpu *gpu, const herd_gemm_op *op, int parts) {
    static const float zero_and_one[] = {0, 1};
    herd_gemm_shape shape = shape_of(gpu, op, parts);
    const herd_gemm_plan *p =
        suits_library(op) ? herd_gemm_plan_for(gpu, &shape, op->bias.v) : NULL;
    if (!p || !p->choices)
        return false;
    const float *alpha = alpha_of(gpu, op);
    const float *betas = has_alpha_on_device(op) ? gpu->products->zero_and_one : zero_and_one;
    size_t size = p->choice.workspaceSize;
    void *workspace = size ? herd_cuda_workspace(gpu, size) : NULL;
    if (herd_error(gpu->dev.cx))
        return true;
    cublasStatus_t status = herd_cublasLt.Matmul(
        gpu->products->library, p->product, alpha, op->b.v, p->layouts[HERD_GEMM_B], op->a.v,
        p->layouts[HERD_GEMM_A], &betas[op->add.v != NULL], op->add.v ? op->add.v : op->c.v,
        p->layouts[HERD_GEMM_ADD], op->c.v, p->layouts[HERD_GEMM_C], &p->choice.algo, workspace,
        size, gpu->stream);
    herd_cublas_check(gpu, status, "a matrix product");
    return true;
}

/* A gradient sums many rows into a small matrix, whose few tiles would leave most of the card idle.
 * So the rows are shared among this many products. */
static int parts_for(const herd_gpu *gpu, const herd_gemm_op *op) {
    enum { TILE = 128, FEWEST_ROWS = 256 };
    if (!op->a_transposed || op->b_transposed || op->bias.v || op->rectify)
        return 1;
    int tiles = herd_round_up(op->c.rows, TILE) / TILE * (herd_round_up(op->c.cols, TILE) / TILE);
    int parts = HERD_MIN(gpu->processors / tiles, op->a.rows / FEWEST_ROWS);
    while (parts > 1 && op->a.rows % parts)
        parts--;
    return HERD_MAX(parts, 1);
}

static bool multiply_in_parts(herd_gpu *gpu, const herd_gemm_op *op) {
    int parts = parts_for(gpu, op);
    if (parts == 1)
        return false;
    herd_gemm_op part = {.a = herd_rows(op->a, 0, op->a.rows / parts),
                         .b = herd_rows(op->b, 0, op->a.rows / parts),
                         .scale = 1,
                         .a_transposed = true};
    part.a.loss_scale = part.b.loss_scale = NULL;
    widen((side[]){side_of(&part.a, false)}, 1);
    widen((side[]){side_of(&part.b, false)}, 1);
    int rows = part.a.cols, stride = herd_round_up(part.b.cols, HERD_PAD);
    void *room = herd_cuda_workspace(gpu, sizeof(float) * parts * rows * stride);
    part.c = (herd_view){.v = room, .rows = rows, .cols = part.b.cols, .stride = stride};
    if (!multiply(gpu, &part, parts))
        return false;
    herd_cuda_sum_parts(gpu, op, part.c, parts);
    return true;
}

static void warn_of_plain_kernel(herd_gpu *gpu, const herd_gemm_op *op) {
    int depth = op->a_transposed ? op->a.rows : op->a.cols;
    if (depth == 0 || gpu->products->has_warned)
        return;
    gpu->products->has_warned = true;
    snprintf(gpu->dev.warning, sizeof gpu->dev.warning,
             "cuBLASLt has no kernel for a product of %d by %d by %d on this card, so Herd's own, "
             "much slower one does it and any others like it; --profile shows what they cost",
             op->c.rows, op->c.cols, depth);
}

void herd_cuda_gemm(herd_gpu *gpu, const herd_gemm_op *op) {
    if (op->c.rows == 0 || op->c.cols == 0 || multiply_in_parts(gpu, op))
        return;
    herd_gemm_op wide = widened(*op);
    if (multiply(gpu, &wide, 1))
        return;
    herd_cuda_plain_gemm(gpu, op);
    warn_of_plain_kernel(gpu, op);
}
