/* Element-wise nonlinearities, their statistics and self-repair, and dropout. */
#ifndef HERD_OPS_DEFS_ACTIVATION_H
#define HERD_OPS_DEFS_ACTIVATION_H

#include "ops/control.h"
#include "ops/scalar.h"

typedef enum { HERD_RELU, HERD_SIGMOID, HERD_TANH } herd_activation;

HERD_INLINE float herd_activate(herd_activation f, float x) {
    return f == HERD_RELU ? (x < 0 ? 0 : x) : f == HERD_SIGMOID ? herd_sigmoid(x) : herd_tanh(x);
}

/* The derivative, from the output. */
HERD_INLINE float herd_slope(herd_activation f, float y) {
    return f == HERD_RELU ? (y > 0 ? 1.0F : 0.0F) : f == HERD_SIGMOID ? y * (1 - y) : 1 - y * y;
}

/* The way to push the input of a unit whose slope is too low. */
HERD_INLINE float herd_repair_direction(herd_activation f, float y) {
    return f == HERD_RELU ? 1 : f == HERD_SIGMOID ? 1 - 2 * y : -y;
}

/* y = f(x). */
typedef struct {
    herd_view y;
    herd_mix x;
    herd_activation f;
} herd_activate_op;

/* dx = dy * slope(y) + repair * repair_sign[c] * herd_repair_direction(y). */
typedef struct {
    herd_view dx, y, repair_sign;
    herd_mix dy;
    herd_activation f;
    float repair;
} herd_activate_back_op;

/* The rows of a nonlinearity's statistics. Every column keeps its own count, so that no thread
 * depends on another's. */
enum { HERD_STAT_COUNT, HERD_STAT_VALUE, HERD_STAT_SLOPE, HERD_VALUE_STATS };
enum { HERD_STAT_SQUARES = 1, HERD_SQUARE_STATS };

HERD_INLINE bool herd_stats_due(herd_view stats, int c, herd_rng_key rng_key, float chance) {
    return herd_bernoulli(rng_key, chance) || herd_doubles(stats, HERD_STAT_COUNT)[c] == 0;
}

/* With the given chance, or if the count is zero, adds y's rows, values and slopes to stats. */
typedef struct {
    herd_view stats;
    herd_mix y;
    herd_activation f;
    herd_rng_key rng_key;
    float chance;
} herd_value_stats_op;

/* Likewise for dy's rows and squares. */
typedef struct {
    herd_view stats;
    herd_mix dy;
    herd_rng_key rng_key;
    float chance;
} herd_square_stats_op;

enum { HERD_MAX_GATES = 5 };

/* Finds the units to repair. With the given chance, repair_sign[r][c] is +1 where the mean slope,
 * slopes / (count + extra_count), is below low[r], and -1 where it is above `high`; otherwise it is
 * 0. Columns `block` apart share their mean. The two optional rows of `tally` count the units that
 * were examined and the units that are to be repaired. */
typedef struct {
    herd_view repair_sign, tally, slopes, count;
    float low[HERD_MAX_GATES], high, extra_count, chance;
    int block;
    bool tally_always; /* A unit counts as examined even in steps that skip the repair. */
    herd_rng_key rng_key;
} herd_self_repair_mask_op;

HERD_INLINE void herd_self_repair_unit(const herd_self_repair_mask_op *op, int r, int c) {
    int cols = op->repair_sign.cols;
    double count = herd_doubles(op->count, 0)[c] + op->extra_count, share = 1.0 * op->block / cols;
    bool examined = count != 0 && herd_bernoulli(op->rng_key, op->chance);
    double slope = 0;
    for (int k = c % op->block; k < cols; k += op->block)
        slope += share * herd_doubles(op->slopes, r)[k];
    double mean = count != 0 ? slope / count : 0; /* Backstitch can make both negative. */
    float sign = mean < op->low[r] ? 1.0F : mean > op->high ? -1.0F : 0.0F;
    herd_floats(op->repair_sign, r)[c] = examined ? sign : 0;
    if (op->tally.v) {
        herd_doubles(op->tally, 0)[c] += examined || op->tally_always ? share : 0;
        herd_doubles(op->tally, 1)[c] += examined && sign != 0 ? share : 0;
    }
}

/* y = x, with each element, or each whole row, zeroed with probability *proportion. The mask
 * depends on the random key and on first_row + r alone, so the same op serves the backward pass. */
typedef struct {
    herd_view y, proportion;
    herd_mix x;
    herd_rng_key rng_key;
    int first_row;
    bool whole_rows;
} herd_dropout_op;

#endif
