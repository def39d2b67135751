/* Matrices and vectors in host memory. All are views: none owns its elements. */
#ifndef HERD_BASE_MAT_H
#define HERD_BASE_MAT_H

#include "base/ctx.h"

/* No node or component is wider than this. */
#define HERD_MAX_DIM (1 << 24)

typedef struct {
    float *v;
    int rows, cols, stride;
} herd_mat;

typedef struct {
    float *v;
    int n;
} herd_vec;

typedef struct {
    double *v;
    int n;
} herd_dvec;

typedef struct {
    double *v;
    int rows, cols; /* Rows are contiguous. */
} herd_dmat;

/* Each of these returns zeroed elements that cx owns. The result is empty if cx has failed, or
 * fails here because the size is too big. */
herd_mat herd_mat_new(herd_ctx *cx, int rows, int cols);
herd_vec herd_vec_new(herd_ctx *cx, int n);
herd_dvec herd_dvec_new(herd_ctx *cx, int n);
herd_dmat herd_dmat_new(herd_ctx *cx, int rows, int cols);

static inline float *herd_at(herd_mat m, int row, int col) {
    return m.v + (ptrdiff_t)row * m.stride + col;
}

static inline herd_mat herd_mat_block(herd_mat m, int row, int rows, int col, int cols) {
    return (herd_mat){.v = herd_at(m, row, col), .rows = rows, .cols = cols, .stride = m.stride};
}

static inline herd_mat herd_vec_as_row(herd_vec v) {
    return (herd_mat){.v = v.v, .rows = 1, .cols = v.n, .stride = v.n};
}

#endif
