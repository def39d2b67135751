/* OpenBLAS, with its LAPACK. It is loaded on first use, so that programs with no arithmetic start
 * at once, and runs one thread unless OPENBLAS_NUM_THREADS or OMP_NUM_THREADS asks for more. */
#ifndef HERD_OPS_CPU_BLAS_H
#define HERD_OPS_CPU_BLAS_H

#include <cblas.h>

#include "base/ctx.h"

/* Versions of lapack.h disagree on whether to declare the lengths of strings, which Fortran takes
 * as hidden last arguments. */
void dsyevd_(const char *jobz, const char *uplo, const int *n, double *a, const int *lda, double *w,
             double *work, const int *lwork, int *iwork, const int *liwork, int *info,
             size_t jobz_length, size_t uplo_length);
void dgesdd_(const char *jobz, const int *m, const int *n, double *a, const int *lda, double *s,
             double *u, const int *ldu, double *vt, const int *ldvt, double *work, const int *lwork,
             int *iwork, int *info, size_t jobz_length);

#define HERD_BLAS_FUNCTIONS(X) X(cblas_sgemm) X(cblas_dgemm) X(cblas_dsyrk) X(dsyevd_) X(dgesdd_)

typedef struct {
#define X(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    HERD_BLAS_FUNCTIONS(X)
#undef X
} herd_blas;

/* Call it on each thread that will use the functions. NULL, with the cause in cx, if the library is
 * missing or has too little memory. */
const herd_blas *herd_blas_load(herd_ctx *cx);

/* Replaces a symmetric matrix by its eigenvectors, in rows, and returns its eigenvalues, smallest
 * first. They are NaN if the matrix is not finite. */
double *herd_eigen(herd_ctx *cx, const herd_blas *blas, double *z, int n);

#endif
