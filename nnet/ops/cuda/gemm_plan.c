#include "ops/cuda/gemm_plan.h"

enum { MOST_WORKSPACE = 16 << 20, BUCKETS = 1024, MOST_FAMILIES = 3 };
enum { B = HERD_GEMM_B, A = HERD_GEMM_A, ADD = HERD_GEMM_ADD, C = HERD_GEMM_C };

/* A thread that loads the family of kernels for products like `shape`. */
typedef struct {
    pthread_t thread;
    cublasLtHandle_t library;
    int card;
    herd_gemm_shape shape;
} family;

struct herd_gemm_plans {
    herd_gemm_plan *buckets[BUCKETS];
    family families[MOST_FAMILIES];
    int family_count;
};

bool herd_cublas_check(herd_gpu *gpu, cublasStatus_t status, const char *doing) {
    if (status != CUBLAS_STATUS_SUCCESS)
        herd_fail(gpu->dev.cx, "GPU: %s: %s", doing, herd_cublasLt.GetStatusString(status));
    return !herd_error(gpu->dev.cx);
}

bool herd_gemm_uses_tf32(const herd_gpu *gpu, herd_type type) {
    return type == HERD_F32 && gpu->capability >= HERD_AMPERE &&
           gpu->dev.precision != HERD_PRECISION_FP32;
}

static void set(const herd_gemm_plan *p, cublasLtMatmulDescAttributes_t attribute, int32_t value) {
    herd_cublasLt.MatmulDescSetAttribute(p->product, attribute, &value, sizeof value);
}

static void set_bias(const herd_gemm_plan *p, const void *bias) {
    if (bias)
        herd_cublasLt.MatmulDescSetAttribute(p->product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias,
                                             sizeof bias);
}

static cublasStatus_t lay_out(cublasLtMatrixLayout_t *layout, herd_gemm_operand m, int parts) {
    cudaDataType type = m.type == HERD_BF16  ? CUDA_R_16BF
                        : m.type == HERD_F16 ? CUDA_R_16F
                                             : CUDA_R_32F;
    cublasStatus_t status =
        herd_cublasLt.MatrixLayoutCreate(layout, type, m.cols, m.rows, m.stride);
    if (status != CUBLAS_STATUS_SUCCESS || parts == 1)
        return status;
    int64_t distance = (int64_t)m.rows * m.stride;
    herd_cublasLt.MatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &parts,
                                           sizeof parts);
    return herd_cublasLt.MatrixLayoutSetAttribute(
        *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &distance, sizeof distance);
}

static cublasStatus_t describe(herd_gemm_plan *p, const void *bias) {
    const herd_gemm_shape *s = &p->shape;
    cublasComputeType_t compute = s->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    cublasStatus_t status = herd_cublasLt.MatmulDescCreate(&p->product, compute, CUDA_R_32F);
    if (status != CUBLAS_STATUS_SUCCESS)
        return status;
    set(p, CUBLASLT_MATMUL_DESC_TRANSA, s->b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(p, CUBLASLT_MATMUL_DESC_TRANSB, s->a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(p, CUBLASLT_MATMUL_DESC_EPILOGUE, s->epilogue ? s->epilogue : CUBLASLT_EPILOGUE_DEFAULT);
    set(p, CUBLASLT_MATMUL_DESC_POINTER_MODE,
        s->scalars_on_device ? CUBLASLT_POINTER_MODE_DEVICE : CUBLASLT_POINTER_MODE_HOST);
    set_bias(p, bias);
    for (int k = 0; k < HERD_GEMM_OPERANDS && status == CUBLAS_STATUS_SUCCESS; k++)
        status = lay_out(&p->layouts[k], s->operands[k], s->parts);
    return status;
}

static void destroy(const herd_gemm_plan *p) {
    herd_cublasLt.MatmulDescDestroy(p->product);
    for (int k = 0; k < HERD_GEMM_OPERANDS; k++)
        herd_cublasLt.MatrixLayoutDestroy(p->layouts[k]);
}

/* Takes the first algorithm that the library's heuristics offer. */
static cublasStatus_t choose_algorithm(cublasLtHandle_t library, herd_gemm_plan *p) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[HERD_GEMM_OPERANDS] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    uint64_t workspace = MOST_WORKSPACE;
    uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE; /* In FP32, without atomics. */
    cublasLtMatmulPreference_t preference;
    cublasStatus_t status = herd_cublasLt.MatmulPreferenceCreate(&preference);
    if (status != CUBLAS_STATUS_SUCCESS)
        return status;
    herd_cublasLt.MatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &workspace, sizeof workspace);
    herd_cublasLt.MatmulPreferenceSetAttribute(
        preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductions, sizeof reductions);
    for (int k = 0; k < HERD_GEMM_OPERANDS; k++)
        herd_cublasLt.MatmulPreferenceSetAttribute(
            preference, alignments[k], &p->shape.operands[k].alignment, sizeof(uint32_t));
    if (herd_cublasLt.MatmulAlgoGetHeuristic(library, p->product, p->layouts[B], p->layouts[A],
                                             p->layouts[ADD], p->layouts[C], preference, 1,
                                             &p->choice, &p->choices) != CUBLAS_STATUS_SUCCESS)
        p->choices = 0;
    return herd_cublasLt.MatmulPreferenceDestroy(preference);
}

/* The algorithm for a shape that is never run. False if there is none. */
static bool algorithm_for(cublasLtHandle_t library, herd_gemm_shape shape, const void *bias,
                          cublasLtMatmulAlgo_t *algorithm) {
    herd_gemm_plan p = {.shape = shape};
    if (describe(&p, bias) == CUBLAS_STATUS_SUCCESS)
        choose_algorithm(library, &p);
    destroy(&p);
    *algorithm = p.choice.algo;
    return p.choices > 0;
}

static int nearest_power_of_two(int n) {
    return 1 << lround(log2(n));
}

/* cuBLASLt takes 3 to 4 ms to prepare each kernel, and would choose another for nearly every height
 * of matrix. A tall product has so many tiles that their size matters little, so it shares the
 * algorithm of the nearest power of two. False if it is not tall, or that algorithm does not suit.
 */
static bool share_algorithm(cublasLtHandle_t library, herd_gemm_plan *p, const void *bias) {
    enum { TALL = 2048 };
    herd_gemm_shape round = p->shape;
    herd_gemm_operand *m = round.operands;
    if (m[A].rows * round.parts <= TALL || (round.a_transposed && round.b_transposed))
        return false;
    m[A].rows = nearest_power_of_two(m[A].rows);
    if (round.a_transposed)
        m[B].rows = m[A].rows;
    else
        m[C].rows = m[ADD].rows = m[A].rows;
    round.parts = nearest_power_of_two(round.parts);
    cublasLtMatmulAlgo_t algorithm;
    p->choices = algorithm_for(library, round, bias, &algorithm) &&
                 herd_cublasLt.MatmulAlgoCheck(library, p->product, p->layouts[B], p->layouts[A],
                                               p->layouts[ADD], p->layouts[C], &algorithm,
                                               &p->choice) == CUBLAS_STATUS_SUCCESS &&
                 p->choice.workspaceSize <= MOST_WORKSPACE;
    p->choice.algo = algorithm;
    return p->choices;
}

const herd_gemm_plan *herd_gemm_plan_for(herd_gpu *gpu, const herd_gemm_shape *shape,
                                         const void *bias) {
    const herd_gemm_operand *m = shape->operands;
    uint32_t hash = herd_hash(herd_hash(herd_hash(m[C].rows) + m[C].cols) + m[A].rows);
    herd_gemm_plan **bucket = &gpu->products->plans->buckets[hash % BUCKETS];
    for (const herd_gemm_plan *p = *bucket; p; p = p->next)
        if (!memcmp(&p->shape, shape, sizeof *shape)) {
            set_bias(p, bias);
            return p;
        }
    herd_gemm_plan *p = HERD_NEW(gpu->cx, herd_gemm_plan, 1);
    *p = (herd_gemm_plan){.next = *bucket, .shape = *shape};
    *bucket = p;
    cublasLtHandle_t library = gpu->products->library;
    if (herd_cublas_check(gpu, describe(p, bias), "describing a product") &&
        !share_algorithm(library, p, bias))
        herd_cublas_check(gpu, choose_algorithm(library, p), "choosing a product's algorithm");
    return p;
}

/* cuBLASLt loads a family of kernels when its heuristics first consider one, which takes about
 * 0.1 s. A failure here is left to the product that needs the family. */
static void *load_family(void *arg) {
    const family *f = arg;
    cublasLtMatmulAlgo_t unused;
    if (cudaSetDevice(f->card) == cudaSuccess)
        algorithm_for(f->library, f->shape, NULL, &unused);
    return NULL;
}

static void load_family_ahead(const herd_gpu *gpu, herd_type in, herd_type out) {
    enum { SIDE = 1024 };
    herd_gemm_plans *plans = gpu->products->plans;
    family *f = &plans->families[plans->family_count];
    *f = (family){.library = gpu->products->library,
                  .card = gpu->dev.card,
                  .shape = {.tf32 = herd_gemm_uses_tf32(gpu, in), .parts = 1}};
    for (int k = 0; k < HERD_GEMM_OPERANDS; k++)
        f->shape.operands[k] = (herd_gemm_operand){.rows = SIDE,
                                                   .cols = SIDE,
                                                   .stride = SIDE,
                                                   .type = k == A || k == B ? in : out,
                                                   .alignment = HERD_GEMM_ALIGNED};
    plans->family_count += pthread_create(&f->thread, NULL, load_family, f) == 0;
}

void herd_cuda_open_products(herd_gpu *gpu) {
    herd_products *products = gpu->products = HERD_NEW(gpu->cx, herd_products, 1);
    products->plans = HERD_NEW(gpu->cx, herd_gemm_plans, 1);
    if (!herd_cublas_load(gpu->dev.cx) ||
        !herd_cublas_check(gpu, herd_cublasLt.Create(&products->library), "starting cuBLASLt"))
        return;
    herd_type half = herd_dev_type(&(herd_dev){.precision = gpu->dev.training_precision});
    if (half != HERD_F32) {
        load_family_ahead(gpu, half, half);
        load_family_ahead(gpu, half, HERD_F32);
    }
    load_family_ahead(gpu, HERD_F32, HERD_F32);
    const float zero_and_one[] = {0, 1};
    products->zero_and_one = gpu->dev.alloc(&gpu->dev, sizeof zero_and_one, false);
    gpu->dev.copy(&gpu->dev, products->zero_and_one, zero_and_one, sizeof zero_and_one);
}

void herd_cuda_close_products(herd_gpu *gpu) {
    const herd_products *products = gpu->products;
    if (!products || !products->library)
        return;
    for (int i = 0; i < products->plans->family_count; i++)
        pthread_join(products->plans->families[i].thread, NULL);
    for (int i = 0; i < BUCKETS; i++)
        for (const herd_gemm_plan *p = products->plans->buckets[i]; p; p = p->next)
            destroy(p);
    cudaFree(products->zero_and_one);
    herd_cublasLt.Destroy(products->library);
}
