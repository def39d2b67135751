/* cuBLASLt's functions. Loading the library takes nearly as long as making a CUDA context, so it is
 * not linked, but loaded on a thread beside that.
 *
 * Call herd_cublas_load_ahead if there is something to do meanwhile, and then herd_cublas_load. */
#ifndef HERD_OPS_CUDA_CUBLAS_H
#define HERD_OPS_CUDA_CUBLAS_H

#include <cublasLt.h>

#include "base/ctx.h"

/* clang-format off */
#define HERD_CUBLAS_FUNCTIONS(X) \
    X(Create) X(Destroy) X(GetStatusString) X(Matmul) X(MatmulAlgoCheck) X(MatmulAlgoGetHeuristic) \
    X(MatmulDescCreate) X(MatmulDescDestroy) X(MatmulDescSetAttribute) \
    X(MatmulPreferenceCreate) X(MatmulPreferenceDestroy) X(MatmulPreferenceSetAttribute) \
    X(MatrixLayoutCreate) X(MatrixLayoutDestroy) X(MatrixLayoutSetAttribute)
/* clang-format on */

/* herd_cublasLt.Matmul is cublasLtMatmul, and so on. */
extern struct herd_cublas_functions {
#define X(name) __typeof__(cublasLt##name) *(name);
    HERD_CUBLAS_FUNCTIONS(X)
#undef X
} herd_cublasLt;

/* Starts CUDA's driver, and then a thread that loads the library. Freeing cx waits for it. */
void herd_cublas_load_ahead(herd_ctx *cx);
/* Fills herd_cublasLt, or fails and returns false. */
bool herd_cublas_load(herd_ctx *cx);

#endif
