/* Means and deviations over time. A row of sums holds a count, sums, and perhaps sums of squares.
 */
#ifndef HERD_OPS_DEFS_POOLING_H
#define HERD_OPS_DEFS_POOLING_H

#include "ops/scalar.h"

/* x has one term, which covers it. Each row of `sums` is taken over the source rows that make up
 * the same row of x. */
typedef struct {
    herd_view sums;
    herd_mix x;
} herd_power_sums_op;

/* dx = the derivative at the sum + 2 x * that at the sum of squares. */
typedef struct {
    herd_view dx, x;
    herd_mix dsums;
} herd_power_sums_back_op;

/* What both of the next ops know. The sums are FP32. */
typedef struct {
    herd_view sums;
    int log_counts, dim;
    float floor; /* Of the variance. */
} herd_pooled;

HERD_INLINE bool herd_has_squares(int sums_cols, int dim) {
    return sums_cols > 1 + dim;
}

typedef struct {
    float count, mean, deviation;
} herd_mean_stddev;

HERD_INLINE herd_mean_stddev herd_mean_stddev_at(const herd_pooled *in, int r, int c) {
    const float *sums = herd_floats(in->sums, r);
    herd_mean_stddev s = {sums[0], sums[1 + c] / sums[0], 0};
    if (herd_has_squares(in->sums.cols, in->dim))
        s.deviation = sqrtf(fmaxf(sums[1 + in->dim + c] / s.count - s.mean * s.mean, in->floor));
    return s;
}

/* y = copies of the count's logarithm, the means and, if there are squares, the deviations. */
typedef struct {
    herd_view y;
    herd_pooled in;
} herd_mean_stddev_op;

/* The count has no derivative, and as in Kaldi the floor does not stop the variance's. */
typedef struct {
    herd_view dsums;
    herd_pooled in;
    herd_mix dy;
} herd_mean_stddev_back_op;

HERD_INLINE void herd_mean_stddev_backward(const herd_mean_stddev_back_op *op, int r, int c,
                                           float dmean, float ddeviation) {
    herd_mean_stddev s = herd_mean_stddev_at(&op->in, r, c);
    float *dsums = herd_floats(op->dsums, r), dvariance = 0;
    if (herd_has_squares(op->dsums.cols, op->in.dim)) {
        dvariance = 0.5F * ddeviation / s.deviation;
        dsums[1 + op->in.dim + c] = dvariance / s.count;
    }
    dsums[1 + c] = (dmean - 2 * s.mean * dvariance) / s.count;
    if (c == 0)
        dsums[0] = 0;
}

#endif
