#include "base/mat.h"

static void *elements(herd_ctx *cx, int rows, int cols, size_t size) {
    if (rows < 0 || cols < 0)
        herd_fail(cx, "a matrix cannot have %d rows and %d columns", rows, cols);
    return herd_try_alloc(cx, (size_t)rows * (size_t)cols, size);
}

herd_mat herd_mat_new(herd_ctx *cx, int rows, int cols) {
    float *v = elements(cx, rows, cols, sizeof *v);
    return v ? (herd_mat){.v = v, .rows = rows, .cols = cols, .stride = cols} : (herd_mat){0};
}

herd_vec herd_vec_new(herd_ctx *cx, int n) {
    float *v = elements(cx, 1, n, sizeof *v);
    return v ? (herd_vec){v, n} : (herd_vec){0};
}

herd_dvec herd_dvec_new(herd_ctx *cx, int n) {
    double *v = elements(cx, 1, n, sizeof *v);
    return v ? (herd_dvec){v, n} : (herd_dvec){0};
}

herd_dmat herd_dmat_new(herd_ctx *cx, int rows, int cols) {
    double *v = elements(cx, rows, cols, sizeof *v);
    return v ? (herd_dmat){v, rows, cols} : (herd_dmat){0};
}
