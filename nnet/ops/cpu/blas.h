/* OpenBLAS, with its LAPACK. It is loaded on first use, so that programs with no arithmetic start
 * at once, and runs one thread unless OPENBLAS_NUM_THREADS or OMP_NUM_THREADS asks for more. */
#ifndef HERD_OPS_CPU_BLAS_H
#define HERD_OPS_CPU_BLAS_H

#include <cblas.h>
#include <lapack.h>

#include "base/ctx.h"

#define HERD_BLAS_FUNCTIONS(X) X(cblas_sgemm) X(cblas_dgemm) X(cblas_dsyrk) X(dsyevd_) X(dgesdd_)

typedef struct {
#define X(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    HERD_BLAS_FUNCTIONS(X)
#undef X
} herd_blas;

/* NULL, with the cause in cx, if the library is missing. */
const herd_blas *herd_blas_load(herd_ctx *cx);

/* Replaces a symmetric matrix by its eigenvectors, in rows, and returns its eigenvalues, smallest
 * first. They are NaN if the matrix is not finite. */
double *herd_eigen(herd_ctx *cx, const herd_blas *blas, double *z, int n);

#endif
