/* Softmax, and the products of attention, in which each row meets a window of other rows. */
#ifndef HERD_OPS_DEFS_ATTENTION_H
#define HERD_OPS_DEFS_ATTENTION_H

#include "ops/scalar.h"
#include "ops/step_control.h"

#define HERD_LEAST_PROBABILITY 1e-20F

/* NaN stays NaN. */
HERD_INLINE float herd_probability(float share) {
    return share < HERD_LEAST_PROBABILITY ? HERD_LEAST_PROBABILITY : share;
}

/* y = exp x / sum exp x, row by row, and no less than the least probability. */
typedef struct {
    herd_view y;
    herd_mix x;
} herd_softmax_op;

typedef struct {
    herd_view dx, y;
    herd_mix dy;
} herd_softmax_back_op;

/* For each frame and position, the frame that lies there, or -1 for one of zeros. */
typedef struct {
    herd_view frames; /* One row of integers. */
    int positions, sequences;
} herd_window;

HERD_INLINE int herd_window_row(const herd_window *w, int r, int position) {
    int frame = ((const int *)w->frames.v)[r / w->sequences * w->positions + position];
    return frame < 0 ? -1 : frame * w->sequences + r % w->sequences;
}

/* dots[r][i] = add[r][i] + scale * a[r] . b[the row at position i of r's window]. */
typedef struct {
    herd_view dots, b;
    herd_mix a, add;
    herd_window window;
    float scale;
} herd_window_dots_op;

/* y[r] = scale * the sum over positions i of weights[r][i] * x[s], where s is the row at position i
 * of r's window. With `transposed` the weight is weights[s][i]. */
typedef struct {
    herd_view y, weights, x;
    herd_window window;
    float scale;
    bool transposed;
} herd_window_sums_op;

enum { HERD_WEIGHT_COUNT, HERD_WEIGHT_SUM, HERD_WEIGHT_ENTROPY, HERD_WEIGHT_STATS };

/* With the given chance, adds the number of rows, the weights and their entropy to stats. */
typedef struct {
    herd_view stats, weights;
    herd_rng_key rng_key;
    float chance;
} herd_weight_stats_op;

HERD_INLINE float herd_entropy_term(float weight) {
    return -weight * logf(herd_probability(weight));
}

HERD_INLINE void herd_add_weight_stats(const herd_weight_stats_op *op, int c, float sum,
                                       float entropy) {
    herd_doubles(op->stats, HERD_WEIGHT_COUNT)[c] += op->weights.rows;
    herd_doubles(op->stats, HERD_WEIGHT_SUM)[c] += sum;
    herd_doubles(op->stats, HERD_WEIGHT_ENTROPY)[c] += entropy;
}

#endif
