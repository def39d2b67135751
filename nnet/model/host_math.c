#include "model/host_math.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "model/component.h"
#include "ops/cpu/blas.h"

/* Box and Muller's transform, which gives two values for one draw. */
static void fill_normal(herd_rng *rng, float *v, int n, float mean, float stddev) {
    for (int i = 0; i < n; i += 2) {
        uint64_t bits = herd_random(rng);
        float radius = stddev * sqrtf(-2 * logf((float)((bits >> 32) + 1) * 0x1p-32F));
        float angle = (float)(uint32_t)bits * (float)(2 * M_PI * 0x1p-32);
        float x = cosf(angle), y = sinf(angle);
        v[i] = mean + radius * x;
        if (i + 1 < n)
            v[i + 1] = mean + radius * y;
    }
}

herd_mat herd_random_mat(herd_ctx *cx, herd_rng *rng, int rows, int cols, float mean,
                         float stddev) {
    if (stddev < 0 || !isfinite(stddev) || !isfinite(mean))
        herd_fail(cx, "cannot draw values with mean %g and standard deviation %g", mean, stddev);
    if ((int64_t)rows * cols > INT_MAX)
        herd_fail(cx, "a %d by %d matrix has more than %d elements", rows, cols, INT_MAX);
    herd_mat m = herd_mat_new(cx, rows, cols);
    for (int r = 0; r < m.rows && (stddev != 0 || mean != 0); r++)
        fill_normal(rng, herd_at(m, r, 0), m.cols, mean, stddev);
    return m;
}

herd_vec herd_random_vec(herd_ctx *cx, herd_rng *rng, int n, float mean, float stddev) {
    herd_mat row = herd_random_mat(cx, rng, 1, n, mean, stddev);
    return (herd_vec){row.v, row.cols};
}

int herd_dim_product(int64_t a, int64_t b) {
    const int64_t too_many = HERD_MAX_DIM + 1;
    return (int)HERD_MIN(HERD_MIN(a, too_many) * HERD_MIN(b, too_many), too_many);
}

herd_mat herd_mat_copy(herd_ctx *cx, herd_mat from) {
    herd_mat m = herd_mat_new(cx, from.rows, from.cols);
    for (int r = 0; r < m.rows && m.cols; r++)
        memcpy(herd_at(m, r, 0), herd_at(from, r, 0), (size_t)m.cols * sizeof(float));
    return m;
}

float *herd_narrowed(herd_ctx *cx, herd_dvec wide) {
    float *narrow = HERD_NEW(cx, float, wide.n);
    for (int i = 0; i < wide.n; i++)
        narrow[i] = (float)wide.v[i];
    return narrow;
}

void herd_mat_exp(herd_mat m) {
    for (int r = 0; r < m.rows; r++)
        for (int c = 0; c < m.cols; c++)
            *herd_at(m, r, c) = expf(*herd_at(m, r, c));
}

double herd_mat_dot(herd_mat a, herd_mat b) {
    double total = 0;
    for (int r = 0; r < a.rows && a.cols; r++) {
        const float *x = herd_at(a, r, 0), *y = herd_at(b, r, 0);
#pragma omp simd reduction(+ : total) simdlen(8)
        for (int i = 0; i < a.cols; i++)
            total += (double)x[i] * y[i];
    }
    return total;
}

double herd_vec_sum(herd_vec v) {
    double total = 0;
    HERD_EACH (x, v)
        total += *x;
    return total;
}

void herd_averages_to_sums(herd_dvec v, double count) {
    HERD_EACH (x, v)
        *x = count == 0 ? 0 : *x * count;
}

void herd_sums_to_averages(herd_dvec v, double count) {
    float scale = count == 0 ? 1 : (float)(1 / count);
    HERD_EACH (x, v)
        *x = (float)*x * scale;
}

herd_svd herd_compute_svd(herd_ctx *cx, herd_mat m, bool vectors) {
    const herd_blas *blas = herd_blas_load(cx);
    int rank = HERD_MIN(m.rows, m.cols), kept = vectors ? rank : 1;
    herd_svd svd = {herd_dmat_new(cx, m.rows, kept), herd_dmat_new(cx, kept, m.cols),
                    herd_dvec_new(cx, rank)};
    if (!isfinite(herd_mat_dot(m, m)))
        herd_fail(cx, "a matrix that is not finite has no singular values");
    herd_ctx *scratch = herd_ctx_new(cx);
    herd_dmat a = herd_dmat_new(scratch, m.rows, m.cols);
    for (int r = 0; r < a.rows; r++)
        for (int c = 0; c < a.cols; c++)
            herd_dmat_row(a, r).v[c] = *herd_at(m, r, c);

    /* LAPACK sees the transpose, so u and vt change places. The first call sizes the workspace. */
    int *integers = HERD_NEW(scratch, int, 8 * (size_t)rank), size = -1, status = 0;
    double wanted = 0, *work = &wanted;
    for (int call = 0; call < 2 && !herd_error(cx); call++) {
        blas->dgesdd_(vectors ? "S" : "N", &m.cols, &m.rows, a.v, &m.cols, svd.s.v, svd.vt.v,
                      &m.cols, svd.u.v, &kept, work, &size, integers, &status, 1);
        if (status || wanted > INT_MAX)
            herd_fail(cx, "the singular value decomposition failed with status %d", status);
        else if (!call)
            work = herd_dvec_new(scratch, size = (int)wanted).v;
    }
    herd_ctx_free(scratch);
    return herd_error(cx) ? (herd_svd){0} : svd;
}

void herd_mat_product(herd_ctx *cx, herd_mat y, herd_mat a, herd_mat b) {
    const herd_blas *blas = herd_blas_load(cx);
    if (!herd_error(cx))
        blas->cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, y.rows, y.cols, a.cols, 1, a.v,
                          a.stride, b.v, b.stride, 0, y.v, y.stride);
}
