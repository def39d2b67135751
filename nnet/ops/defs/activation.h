/* Element-wise nonlinearities, their statistics, and dropout. */
#ifndef HERD_OPS_DEFS_ACTIVATION_H
#define HERD_OPS_DEFS_ACTIVATION_H

#include "ops/scalar.h"
#include "ops/step_control.h"

typedef enum { HERD_RELU, HERD_SIGMOID, HERD_TANH } herd_activation;

HERD_INLINE float herd_activate(herd_activation f, float x) {
    return f == HERD_RELU ? (x < 0 ? 0 : x) : f == HERD_SIGMOID ? herd_sigmoid(x) : herd_tanh(x);
}

/* The derivative, from the output. */
HERD_INLINE float herd_slope(herd_activation f, float y) {
    return f == HERD_RELU ? (y > 0 ? 1.0F : 0.0F) : f == HERD_SIGMOID ? y * (1 - y) : 1 - y * y;
}

/* y = f(x). */
typedef struct {
    herd_view y;
    herd_mix x;
    herd_activation f;
} herd_activate_op;

/* dx = dy * slope(y) + repair * repair_sign[c] * herd_repair_direction(y): see self_repair.h. */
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
