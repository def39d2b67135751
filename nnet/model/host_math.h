/* Arithmetic on a component's arrays in host memory. */
#ifndef HERD_MODEL_HOST_MATH_H
#define HERD_MODEL_HOST_MATH_H

#include "base/mat.h"
#include "base/random.h"

/* Normally distributed elements. Empty on failure, which a negative stddev is too. */
herd_mat herd_random_mat(herd_ctx *cx, herd_rng *rng, int rows, int cols, float mean, float stddev);
herd_vec herd_random_vec(herd_ctx *cx, herd_rng *rng, int n, float mean, float stddev);

/* a times b, or HERD_MAX_DIM + 1 if that is less. Both must be positive. */
int herd_dim_product(int64_t a, int64_t b);

herd_mat herd_mat_copy(herd_ctx *cx, herd_mat from);
float *herd_narrowed(herd_ctx *cx, herd_dvec wide);
/* Replaces each element by its exponential. */
void herd_mat_exp(herd_mat m);

/* The sum of the products of the elements of two matrices of one shape. */
double herd_mat_dot(herd_mat a, herd_mat b);
double herd_vec_sum(herd_vec v);

static inline herd_dvec herd_dmat_flat(herd_dmat m) {
    return (herd_dvec){m.v, m.rows * m.cols};
}

static inline herd_dvec herd_dmat_row(herd_dmat m, int row) {
    return (herd_dvec){m.v + (ptrdiff_t)row * m.cols, m.cols};
}

/* These convert between averages and sums in place. Averages are rounded as Kaldi's files round
 * them, and a count of 0 divides nothing. */
void herd_averages_to_sums(herd_dvec v, double count);
void herd_sums_to_averages(herd_dvec v, double count);

/* m = u diag(s) vt, with the singular values s in falling order. */
typedef struct {
    herd_dmat u, vt;
    herd_dvec s;
} herd_svd;

/* The singular value decomposition of m; empty on failure. Without `vectors`, only s is made. */
herd_svd herd_compute_svd(herd_ctx *cx, herd_mat m, bool vectors);
/* y = a b. */
void herd_mat_product(herd_ctx *cx, herd_mat y, herd_mat a, herd_mat b);

#endif
