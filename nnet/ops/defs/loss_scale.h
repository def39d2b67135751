/* The ops that end a step in FP16. program/loss_scale.h puts them together. */
#ifndef HERD_OPS_DEFS_LOSS_SCALE_H
#define HERD_OPS_DEFS_LOSS_SCALE_H

#include "ops/scalar.h"

/* to = from, in doubles. If `unless_finite` is present and its float is finite, nothing happens. */
typedef struct {
    herd_view to, from, unless_finite;
} herd_copy_stats_op;

HERD_INLINE bool herd_copy_is_due(const herd_copy_stats_op *op) {
    return !op->unless_finite.v || !isfinite(*herd_floats(op->unless_finite, 0));
}

/* The state before a step. Its peak starts at a quarter of the target, so that only the few stores
 * above that have to raise it. The scale is never below 1: a few huge derivatives, as Normalize has
 * at a row of zeros, must overflow and be noticed, and not make all the others underflow. */
HERD_INLINE herd_loss_scale herd_loss_scale_of(float scale, float target) {
    scale = fminf(fmaxf(scale, 1), 0x1p40F);
    herd_loss_scale state = {
        .scale = scale, .inverse = 1 / scale, .target = target, .peak = target / 4};
    return state;
}

/* Multiplies the scale by the largest power of two that would have kept the peak within the target.
 * After a step whose `norm` is not finite it does not grow, and its inverse is NaN. So all later
 * steps are dropped too, until the host sets the state and runs them again in their order. */
typedef struct {
    herd_view state, norm;
} herd_adjust_loss_scale_op;

HERD_INLINE void herd_next_loss_scale(const herd_adjust_loss_scale_op *op) {
    herd_loss_scale *state = (herd_loss_scale *)op->state.v;
    float factor = ldexpf(1, ilogbf(state->target / state->peak));
    bool overflowed = !isfinite(*herd_floats(op->norm, 0));
    *state =
        herd_loss_scale_of((overflowed ? fminf(factor, 1) : factor) * state->scale, state->target);
    if (overflowed)
        state->inverse = NAN;
}

#endif
