/* Matrix products through cuBLASLt. It is column-major, so it computes c' = b' a'. The algorithm is
 * the first that its heuristics offer, never the fastest in a trial, so runs repeat exactly. */
#include <cublasLt.h>
#include <stdio.h>

#include "ops/cuda/gpu.h"

enum { MOST_WORKSPACE = 16 << 20, BUCKETS = 1024, VECTOR_BYTES = 16 };
enum { B, A, ADD, C, OPERANDS }; /* In cuBLASLt's order. */

/* All that the choice of algorithm depends on. It has no gaps, so it is compared as bytes. */
typedef struct {
    struct {
        int rows, cols, stride, type, alignment;
    } operands[OPERANDS];
    int a_transposed, b_transposed, tf32, epilogue, scalars_on_device;
    int parts; /* Products of this shape, whose operands lie one below another. */
} shape;

typedef struct plan {
    struct plan *next;
    shape shape;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t layouts[OPERANDS];
    cublasLtMatmulHeuristicResult_t choice;
    int choices;
} plan;

struct herd_products {
    cublasLtHandle_t library;
    float *zero_and_one; /* On the device. */
    plan *buckets[BUCKETS];
    bool has_warned;
};

static const float zero_and_one[] = {0, 1};

static bool check(herd_gpu *gpu, cublasStatus_t status, const char *doing) {
    if (status != CUBLAS_STATUS_SUCCESS)
        herd_fail(gpu->dev.cx, "GPU: %s: %s", doing, cublasLtGetStatusString(status));
    return !herd_error(gpu->dev.cx);
}

void herd_cuda_open_products(herd_gpu *gpu) {
    herd_products *products = gpu->products = HERD_NEW(gpu->cx, herd_products, 1);
    check(gpu, cublasLtCreate(&products->library), "starting cuBLASLt");
    products->zero_and_one = gpu->dev.alloc(&gpu->dev, sizeof zero_and_one, false);
    gpu->dev.copy(&gpu->dev, products->zero_and_one, zero_and_one, sizeof zero_and_one);
}

void herd_cuda_close_products(herd_gpu *gpu) {
    herd_products *products = gpu->products;
    for (int i = 0; i < BUCKETS; i++)
        for (plan *p = products->buckets[i]; p; p = p->next) {
            cublasLtMatmulDescDestroy(p->product);
            for (int k = 0; k < OPERANDS; k++)
                cublasLtMatrixLayoutDestroy(p->layouts[k]);
        }
    cudaFree(products->zero_and_one);
    if (products->library)
        cublasLtDestroy(products->library);
}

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
    uintptr_t bits = (uintptr_t)m.v | (uintptr_t)m.stride * herd_type_size(m.type) | VECTOR_BYTES;
    return (int)(bits & -bits);
}

static bool loss_scales_cancel(const herd_gemm_op *op) {
    return !!op->a.loss_scale + !!op->b.loss_scale == !!op->c.loss_scale;
}

static bool has_alpha_on_device(const herd_gemm_op *op) {
    return op->factor.v || !loss_scales_cancel(op);
}

static shape shape_of(const herd_gpu *gpu, const herd_gemm_op *op, int parts) {
    shape s = {.parts = parts,
               .a_transposed = op->a_transposed,
               .b_transposed = op->b_transposed,
               .tf32 = op->a.type == HERD_F32 && gpu->capability >= HERD_AMPERE &&
                       gpu->dev.precision != HERD_PRECISION_FP32,
               .epilogue = (op->bias.v ? CUBLASLT_EPILOGUE_BIAS : 0) |
                           (op->rectify ? CUBLASLT_EPILOGUE_RELU : 0),
               .scalars_on_device = has_alpha_on_device(op)};
    herd_view views[] = {
        [B] = op->b, [A] = op->a, [ADD] = op->add.v ? op->add : op->c, [C] = op->c};
    for (int k = 0; k < OPERANDS; k++) {
        s.operands[k].rows = views[k].rows;
        s.operands[k].cols = views[k].cols;
        s.operands[k].stride = views[k].stride;
        s.operands[k].type = views[k].type;
        s.operands[k].alignment = alignment_of(views[k]);
    }
    return s;
}

static void set(plan *p, cublasLtMatmulDescAttributes_t attribute, int32_t value) {
    cublasLtMatmulDescSetAttribute(p->product, attribute, &value, sizeof value);
}

static void set_bias(plan *p, const void *bias) {
    if (bias)
        cublasLtMatmulDescSetAttribute(p->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias,
                                       sizeof bias);
}

static void describe(herd_gpu *gpu, plan *p) {
    const shape *s = &p->shape;
    cublasComputeType_t compute = s->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    if (!check(gpu, cublasLtMatmulDescCreate(&p->product, compute, CUDA_R_32F), "a product"))
        return;
    set(p, CUBLASLT_MATMUL_DESC_TRANSA, s->b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(p, CUBLASLT_MATMUL_DESC_TRANSB, s->a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(p, CUBLASLT_MATMUL_DESC_EPILOGUE, s->epilogue ? s->epilogue : CUBLASLT_EPILOGUE_DEFAULT);
    set(p, CUBLASLT_MATMUL_DESC_POINTER_MODE,
        s->scalars_on_device ? CUBLASLT_POINTER_MODE_DEVICE : CUBLASLT_POINTER_MODE_HOST);
    for (int k = 0; k < OPERANDS; k++) {
        cudaDataType type = s->operands[k].type == HERD_BF16  ? CUDA_R_16BF
                            : s->operands[k].type == HERD_F16 ? CUDA_R_16F
                                                              : CUDA_R_32F;
        check(gpu,
              cublasLtMatrixLayoutCreate(&p->layouts[k], type, s->operands[k].cols,
                                         s->operands[k].rows, s->operands[k].stride),
              "a product's operand");
        int64_t distance = (int64_t)s->operands[k].rows * s->operands[k].stride;
        if (s->parts == 1 || herd_error(gpu->dev.cx))
            continue;
        cublasLtMatrixLayoutSetAttribute(p->layouts[k], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                         &s->parts, sizeof s->parts);
        cublasLtMatrixLayoutSetAttribute(p->layouts[k], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                         &distance, sizeof distance);
    }
}

static void choose_algorithm(herd_gpu *gpu, plan *p) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[OPERANDS] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    uint64_t workspace = MOST_WORKSPACE;
    uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE; /* In FP32, without atomics. */
    cublasLtMatmulPreference_t preference;
    if (!check(gpu, cublasLtMatmulPreferenceCreate(&preference), "a product"))
        return;
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                         &workspace, sizeof workspace);
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                         &reductions, sizeof reductions);
    for (int k = 0; k < OPERANDS; k++)
        cublasLtMatmulPreferenceSetAttribute(preference, alignments[k],
                                             &p->shape.operands[k].alignment, sizeof(uint32_t));
    if (cublasLtMatmulAlgoGetHeuristic(gpu->products->library, p->product, p->layouts[B],
                                       p->layouts[A], p->layouts[ADD], p->layouts[C], preference, 1,
                                       &p->choice, &p->choices) != CUBLAS_STATUS_SUCCESS)
        p->choices = 0;
    cublasLtMatmulPreferenceDestroy(preference);
}

static plan *plan_for(herd_gpu *gpu, const herd_gemm_op *op, int parts) {
    shape s = shape_of(gpu, op, parts);
    uint32_t hash = herd_hash(herd_hash(herd_hash(op->c.rows) + op->c.cols) + op->a.rows);
    plan **bucket = &gpu->products->buckets[hash % BUCKETS];
    for (plan *p = *bucket; p; p = p->next)
        if (!memcmp(&p->shape, &s, sizeof s))
            return p;
    plan *p = HERD_NEW(gpu->cx, plan, 1);
    *p = (plan){.next = *bucket, .shape = s};
    *bucket = p;
    describe(gpu, p);
    if (herd_error(gpu->dev.cx))
        return p;
    set_bias(p, op->bias.v);
    choose_algorithm(gpu, p);
    return p;
}

static bool suits_library(const herd_gemm_op *op) {
    return op->a.rows > 0 && op->a.cols > 0 && op->a.type == op->b.type &&
           (!op->add.v || (op->add.type == op->c.type && op->add.loss_scale == op->c.loss_scale)) &&
           (!op->bias.v || (op->bias.type == op->c.type && !op->c.loss_scale &&
                            (uintptr_t)op->bias.v % VECTOR_BYTES == 0));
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
    plan *p = suits_library(op) ? plan_for(gpu, op, parts) : NULL;
    if (!p || !p->choices)
        return false;
    const float *alpha = alpha_of(gpu, op);
    const float *betas = has_alpha_on_device(op) ? gpu->products->zero_and_one : zero_and_one;
    size_t size = p->choice.workspaceSize;
    void *workspace = size ? herd_cuda_workspace(gpu, size) : NULL;
    set_bias(p, op->bias.v);
    if (!herd_error(gpu->dev.cx))
        check(gpu,
              cublasLtMatmul(gpu->products->library, p->product, alpha, op->b.v, p->layouts[B],
                             op->a.v, p->layouts[A], &betas[op->add.v != NULL],
                             op->add.v ? op->add.v : op->c.v, p->layouts[ADD], op->c.v,
                             p->layouts[C], &p->choice.algo, workspace, size, gpu->stream),
              "a matrix product");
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
