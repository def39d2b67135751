/* Estimates the LDA-like transform from its statistics. The transform whitens the scatter within
 * classes and turns that between them onto the axes, as LDA does. It keeps every direction, but
 * shrinks those that tell little about the class (Povey, Zhang and Khudanpur, 2014). */
#include "infer/lda_stats.h"
#include "io/matrix.h"
#include "model/host_math.h"
#include "ops/cpu/blas.h"

#define WITHIN_CLASS_VARIANCE 0.001
#define LARGEST_SINGULAR_VALUE 5.0

static double *at(herd_dmat m, int r, int c) {
    return herd_dmat_row(m, r).v + c;
}

/* m += weight * v v'. */
static void add_outer(herd_dmat m, double weight, const double *v) {
    for (int r = 0; r < m.rows; r++)
        for (int c = 0; c < m.cols; c++)
            *at(m, r, c) += weight * v[r] * v[c];
}

/* m += weight * the sum over the classes of count * mean mean'. */
static void add_class_scatter(herd_ctx *cx, herd_dmat m, double weight, const herd_lda_stats *s) {
    const herd_blas *blas = herd_blas_load(cx);
    herd_dmat means = herd_dmat_new(cx, s->sums.rows, s->sums.cols);
    if (herd_error(cx))
        return;
    for (int k = 0; k < means.rows; k++)
        for (int c = 0; c < means.cols && s->counts.v[k] != 0; c++)
            *at(means, k, c) = *at(s->sums, k, c) / s->counts.v[k];
    blas->cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, m.rows, m.cols, means.rows, weight,
                      s->sums.v, m.cols, means.v, m.cols, 1, m.v, m.cols);
    herd_release(means.v);
}

static herd_lda_stats read_stats(herd_ctx *cx, const char *file) {
    herd_in *in = herd_in_open(cx, file);
    herd_lda_stats s = {0};
    herd_expect(in, "<LDAACCS>");
    herd_expect(in, "<VECSIZE>");
    int dim = herd_read_count(in, "the dimension");
    herd_expect(in, "<NUMCLASSES>");
    int classes = herd_read_count(in, "classes");
    herd_expect(in, "<ZERO_ACCS>");
    s.counts = herd_read_dvec(in);
    herd_expect(in, "<FIRST_ACCS>");
    s.sums = herd_read_dmat(in);
    herd_expect(in, "<SECOND_ACCS>");
    s.within = herd_read_symmetric(in);
    if (!dim || s.counts.n != classes || s.sums.rows != classes || s.sums.cols != dim ||
        s.within.rows != dim)
        herd_in_fail(in, "the sizes of the statistics disagree");
    return herd_error(cx) ? (herd_lda_stats){0} : s;
}

static void add_all(herd_dvec to, herd_dvec from) {
    for (int i = 0; i < to.n; i++)
        to.v[i] += from.v[i];
}

/* Each file's scatter is about its own means, so it is summed as a scatter about zero. */
static herd_lda_stats sum_files(herd_ctx *cx, herd_strings files) {
    herd_lda_stats sum = {0};
    HERD_EACH (file, files) {
        herd_lda_stats s = read_stats(cx, *file);
        add_class_scatter(cx, s.within, 1, &s);
        if (file == files.v) {
            sum = s;
        } else if (s.sums.rows != sum.sums.rows || s.sums.cols != sum.sums.cols) {
            herd_fail(cx, "%s does not match %s", *file, files.v[0]);
        } else {
            add_all(sum.counts, s.counts);
            add_all(herd_dmat_flat(sum.sums), herd_dmat_flat(s.sums));
            add_all(herd_dmat_flat(sum.within), herd_dmat_flat(s.within));
        }
    }
    add_class_scatter(cx, sum.within, -1, &sum);
    HERD_EACH (count, sum.counts)
        sum.weight += *count;
    if (!(sum.weight > 0))
        herd_fail(cx, "the LDA statistics have no weight");
    return sum;
}

typedef struct {
    herd_ctx *cx;
    const herd_blas *blas;
    int n;
} algebra;

static herd_dmat product(algebra x, herd_dmat a, bool ta, herd_dmat b, bool tb) {
    herd_dmat c = herd_dmat_new(x.cx, x.n, x.n);
    if (c.v)
        x.blas->cblas_dgemm(CblasRowMajor, ta ? CblasTrans : CblasNoTrans,
                            tb ? CblasTrans : CblasNoTrans, x.n, x.n, x.n, 1, a.v, x.n, b.v, x.n, 0,
                            c.v, x.n);
    return c;
}

static double *eigen(algebra x, herd_dmat m) {
    return herd_error(x.cx) ? HERD_NEW(x.cx, double, x.n) : herd_eigen(x.cx, x.blas, m.v, x.n);
}

static void scale_row(herd_dmat m, int r, double scale) {
    for (int c = 0; c < m.cols; c++)
        *at(m, r, c) *= scale;
}

/* A singular scatter, as constant or repeated inputs give, is smoothed. */
static herd_dmat whitener(algebra x, const herd_lda_stats *s) {
    double *values = eigen(x, s->within), trace = 0;
    for (int i = 0; i < x.n; i++)
        trace += values[i];
    double smoothing = values[0] > 1e-7 * trace / x.n ? 0 : 1e-3 * trace / x.n;
    for (int i = 0; i < x.n; i++)
        scale_row(s->within, i, sqrt(s->weight / (values[i] + smoothing)));
    return s->within;
}

static herd_dmat limit_singular_values(algebra x, herd_dmat m) {
    herd_dmat axes = product(x, m, false, m, true);
    double *squares = eigen(x, axes);
    herd_dmat turned = product(x, axes, false, m, false);
    for (int i = 0; i < turned.rows; i++)
        scale_row(turned, i, fmin(1, LARGEST_SINGULAR_VALUE / sqrt(fmax(squares[i], 1))));
    return product(x, axes, true, turned, false);
}

herd_mat herd_lda_transform(herd_ctx *cx, herd_strings files) {
    herd_lda_stats s = sum_files(cx, files);
    algebra x = {cx, herd_blas_load(cx), s.sums.cols};
    herd_dmat between = herd_dmat_new(cx, x.n, x.n);
    if (herd_error(cx))
        return (herd_mat){0};
    double *mean = HERD_NEW(cx, double, x.n);
    for (int k = 0; k < s.sums.rows; k++)
        for (int c = 0; c < x.n; c++)
            mean[c] += *at(s.sums, k, c) / s.weight;
    add_class_scatter(cx, between, 1 / s.weight, &s);
    add_outer(between, -1, mean);

    herd_dmat white = whitener(x, &s);
    herd_dmat axes = product(x, product(x, white, false, between, false), false, white, true);
    double *spread = eigen(x, axes);
    herd_dmat m = product(x, axes, false, white, false);
    for (int i = 0; i < m.rows; i++)
        scale_row(m, i, sqrt((WITHIN_CLASS_VARIANCE + fabs(spread[i])) / (1 + fabs(spread[i]))));
    m = limit_singular_values(x, m);

    herd_mat transform = herd_mat_new(cx, m.rows, m.cols + 1);
    for (int r = 0; r < transform.rows; r++) {
        const double *row = at(m, x.n - 1 - r, 0); /* The most telling direction comes first. */
        double offset = 0;
        for (int c = 0; c < x.n; c++) {
            *herd_at(transform, r, c) = (float)row[c];
            offset -= row[c] * mean[c];
        }
        *herd_at(transform, r, x.n) = (float)offset;
        if (!isfinite(offset))
            herd_fail(cx, "the input does not vary, so it has no LDA transform");
    }
    return transform;
}
