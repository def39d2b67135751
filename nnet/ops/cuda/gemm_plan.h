/* cuBLASLt's descriptors and algorithm for each shape of product. The algorithm follows from the
 * shape alone, never from a trial or from earlier products, so runs repeat exactly. */
#ifndef HERD_OPS_CUDA_GEMM_PLAN_H
#define HERD_OPS_CUDA_GEMM_PLAN_H

#include "ops/cuda/cublas.h"
#include "ops/cuda/gpu.h"

/* The operands, in cuBLASLt's order. It is column-major, so it computes c' = b' a'. */
enum { HERD_GEMM_B, HERD_GEMM_A, HERD_GEMM_ADD, HERD_GEMM_C, HERD_GEMM_OPERANDS };
enum { HERD_GEMM_ALIGNED = 16 }; /* Bytes. No kernel gains from more. */

typedef struct {
    int rows, cols, stride, type, alignment;
} herd_gemm_operand;

/* All that the choice of algorithm depends on. It has no gaps, so it is compared as bytes. */
typedef struct {
    herd_gemm_operand operands[HERD_GEMM_OPERANDS];
    int a_transposed, b_transposed, tf32, epilogue, scalars_on_device;
    int parts; /* Products of this shape, whose operands lie one below another. */
} herd_gemm_shape;

typedef struct herd_gemm_plan {
    struct herd_gemm_plan *next;
    herd_gemm_shape shape;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t layouts[HERD_GEMM_OPERANDS];
    cublasLtMatmulHeuristicResult_t choice;
    int choices; /* 0 if the library has no algorithm. */
} herd_gemm_plan;

typedef struct herd_gemm_plans herd_gemm_plans;

struct herd_products {
    cublasLtHandle_t library;
    herd_gemm_plans *plans;
    float *zero_and_one; /* On the device. */
    bool has_warned;
};

/* Like herd_cuda_check, for cuBLASLt. */
bool herd_cublas_check(herd_gpu *gpu, cublasStatus_t status, const char *doing);
/* Whether products of this type run in TF32 at present. */
bool herd_gemm_uses_tf32(const herd_gpu *gpu, herd_type type);

/* The plan lasts as long as the device, and has the bias until the next call. */
const herd_gemm_plan *herd_gemm_plan_for(herd_gpu *gpu, const herd_gemm_shape *shape,
                                         const void *bias);

#endif
