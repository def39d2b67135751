/* Normalisation along rows (Normalize, LogSoftmax) and along columns (BatchNorm). */
#ifndef HERD_OPS_DEFS_NORMALIZE_H
#define HERD_OPS_DEFS_NORMALIZE_H

#include "ops/defs/activation.h"

/* Scales each row of x to the given root mean square. If y has one more column, that gets the log
 * of the row's own root mean square. */
typedef struct {
    herd_view y;
    herd_mix x;
    float rms;
} herd_normalize_op;

enum { HERD_WIDEST_WHOLE_ROW = 12288 };

/* Whether a block of a GPU can hold a row of the view, and move it in aligned pairs of the type. */
static inline bool herd_has_whole_rows(herd_view m, int type) {
    return m.v && m.type == type && (uintptr_t)m.v / herd_type_size(type) % 2 == 0 &&
           m.stride % 2 == 0 && m.cols % 2 <= m.pad_cols && m.cols > 0 &&
           m.cols <= HERD_WIDEST_WHOLE_ROW;
}

/* Normalize, and then a splice: y = x, with each row of each term's source first scaled to the
 * given root mean square. The terms lie side by side and fill y. Any that is not a constant has
 * whole rows of y's type, and so has its part of y. */
typedef struct {
    herd_view y;
    herd_mix x;
    float rms;
} herd_normalize_terms_op;

/* If there is a relu_dx, x is a ReLU's output, and activate_back takes dx on through that. */
typedef struct {
    herd_view dx;
    herd_mix x, dy;
    float rms;
    herd_view relu_dx, repair_sign;
    float repair;
} herd_normalize_back_op;

#define HERD_LEAST_SQUARE 1.3552527156068805425e-20F /* 2^-66 */

HERD_INLINE float herd_normalizer(float squares, int cols, float rms) {
    return 1 / sqrtf(fmaxf(squares / ((float)cols * rms * rms), HERD_LEAST_SQUARE));
}

/* dx = normalizer * dy + this * x, where dot = x . dy, and dlog is for the extra column. */
HERD_INLINE float herd_normalizer_slope(float squares, float dot, float dlog, int cols, float rms) {
    float target = (float)cols * rms * rms, scale = herd_normalizer(squares, cols, rms);
    float through_scale = squares / target > HERD_LEAST_SQUARE ? dot * scale / squares : 0;
    return dlog / fmaxf(squares, (float)cols * HERD_LEAST_SQUARE) - through_scale;
}

/* y = x - log sum exp x, row by row. */
typedef struct {
    herd_view y;
    herd_mix x;
} herd_log_softmax_op;

typedef struct {
    herd_view dx, y;
    herd_mix dy;
} herd_log_softmax_back_op;

enum { HERD_MOMENT_COUNT, HERD_MOMENT_SUM, HERD_MOMENT_SQUARES, HERD_MOMENTS };

/* Finds the scale (row 0 of `transform`) and offset (row 1) that give each column mean 0 and the
 * given root mean square. With an x they come from its columns, whose moments are also added to
 * the optional stats. With an empty x they come from the stats. If there are relu_stats, x is a
 * ReLU's output, and the op does value_stats too. */
typedef struct {
    herd_view transform, stats;
    herd_mix x;
    float rms, epsilon;
    herd_view relu_stats;
    herd_rng_key rng_key;
    float chance;
} herd_batch_moments_op;

/* Adds to the three rows of a column. On a GPU a load that follows a store waits for it, so all the
 * loads come first. */
HERD_INLINE void herd_add_to_stats(herd_view stats, int c, double first, double second,
                                   double third) {
    first += herd_doubles(stats, 0)[c];
    second += herd_doubles(stats, 1)[c];
    third += herd_doubles(stats, 2)[c];
    herd_doubles(stats, 0)[c] = first;
    herd_doubles(stats, 1)[c] = second;
    herd_doubles(stats, 2)[c] = third;
}

HERD_INLINE void herd_finish_moments(const herd_batch_moments_op *op, int c, double sum,
                                     double squares) {
    double count = op->x.rows;
    if (op->x.rows == 0) {
        count = herd_doubles(op->stats, HERD_MOMENT_COUNT)[c];
        sum = herd_doubles(op->stats, HERD_MOMENT_SUM)[c];
        squares = herd_doubles(op->stats, HERD_MOMENT_SQUARES)[c];
    } else if (op->stats.v) {
        herd_add_to_stats(op->stats, c, count, sum, squares);
    }
    /* A model that has seen no data is taken to have mean 0 and variance 1. */
    double mean = count > 0 ? sum / count : 0;
    double variance = count > 0 ? squares / count - mean * mean : 1;
    double scale = op->rms / sqrt(fmax(variance, 0.0) + op->epsilon);
    herd_floats(op->transform, 0)[c] = (float)scale;
    herd_floats(op->transform, 1)[c] = (float)(-mean * scale);
}

HERD_INLINE void herd_finish_relu_stats(const herd_batch_moments_op *op, int c, double values,
                                        double slopes) {
    if (op->relu_stats.v && herd_stats_due(op->relu_stats, c, op->rng_key, op->chance))
        herd_add_to_stats(op->relu_stats, c, op->x.rows, values, slopes);
}

/* What both backward ops read. They work y out again from x, so that it need not be stored. Row r
 * of dy is multiplied by row r % mask.rows of the optional mask. */
typedef struct {
    herd_view transform, mask;
    herd_mix x, dy;
} herd_batch_inputs;

/* The column means of dy (row 0 of `means`) and of y * dy / rms^2 (row 1). */
typedef struct {
    herd_view means;
    herd_batch_inputs in;
    float rms;
    herd_view dy_copy; /* Optional: gets in.dy, without the mask. */
} herd_batch_slopes_op;

HERD_INLINE void herd_finish_slopes(const herd_batch_slopes_op *op, int c, double sum,
                                    double products) {
    double share = op->in.dy.rows > 0 ? 1.0 / op->in.dy.rows : 0;
    herd_floats(op->means, 0)[c] = (float)(share * sum);
    herd_floats(op->means, 1)[c] = (float)(share * products / (op->rms * op->rms));
}

/* dx = scale * (dy - means[0] - y * means[1]). If `rectified`, x is a ReLU's output, and that
 * derivative goes on through square_stats, if there are stats, and then activate_back. A row may
 * be several blocks of a multiple of 4 columns, which share the transform and the means. */
typedef struct {
    herd_view dx, means;
    herd_batch_inputs in;
    bool rectified;
    herd_view repair_sign, stats;
    herd_rng_key rng_key;
    float repair, chance;
} herd_batch_norm_back_op;

HERD_INLINE void herd_finish_squares(const herd_batch_norm_back_op *op, int c, float squares) {
    if (op->stats.v && herd_stats_due(op->stats, c, op->rng_key, op->chance)) {
        herd_doubles(op->stats, HERD_STAT_COUNT)[c] += op->dx.rows;
        herd_doubles(op->stats, HERD_STAT_SQUARES)[c] += squares;
    }
}

#endif
