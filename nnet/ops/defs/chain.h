/* The chain objective and its derivative, from the numerator and the denominator. */
#ifndef HERD_OPS_DEFS_CHAIN_H
#define HERD_OPS_DEFS_CHAIN_H

#include "ops/defs/denominator.h"
#include "ops/defs/numerator.h"
#include "ops/step_control.h"

/* The doubles in `totals`: two log-probabilities, and 1 if the minibatch is to be skipped. */
enum { HERD_CHAIN_NUMERATOR, HERD_CHAIN_DENOMINATOR, HERD_CHAIN_FAILED, HERD_CHAIN_TOTALS };

/* Adds up the results of the numerator and denominator ops, which have a row and a column for each
 * sequence. */
typedef struct {
    herd_view totals, numerator, denominator;
} herd_chain_check_op;

/* `imbalance` is the sum over the sequences of their balance less 1. */
HERD_INLINE void herd_chain_decide(const herd_chain_check_op *op, double numerator,
                                   double denominator, double imbalance) {
    double *totals = herd_doubles(op->totals, 0);
    totals[HERD_CHAIN_NUMERATOR] = numerator;
    totals[HERD_CHAIN_DENOMINATOR] = denominator;
    totals[HERD_CHAIN_FAILED] = !isfinite(numerator - denominator) || !(fabs(imbalance) <= 2);
}

/* With w the supervision's `weight` and d a row's entry in `row_weights`,
 *   dy      = d * (w * (posteriors - the denominator's - l2 * y) - out_of_range * (y - clamp(y)))
 *   xent_dy = d * w * xent * posteriors, if it is present.
 * The out-of-range term applies to a random half of the minibatches. Of a failed minibatch only the
 * l2 term remains, and that only if the numerator is finite. */
typedef struct {
    herd_view dy, xent_dy, y, posteriors, totals, weight, row_weights;
    herd_den_trellis trellis;
    float l2, xent, out_of_range;
    herd_rng_key rng_key;
} herd_chain_derivative_op;

/* The factors of one row. Those that are 0 must not meet the values, which may be NaN. */
typedef struct {
    float posterior, output, excess;
} herd_chain_factors;

HERD_INLINE herd_chain_factors herd_chain_factors_of(const herd_chain_derivative_op *op, int row) {
    const double *totals = herd_doubles(op->totals, 0);
    float weight = *herd_floats(op->weight, 0), own = herd_floats(op->row_weights, 0)[row];
    bool ok = totals[HERD_CHAIN_FAILED] == 0;
    herd_chain_factors factors = {
        ok ? own * weight : 0, isfinite(totals[HERD_CHAIN_NUMERATOR]) ? own * weight * op->l2 : 0,
        ok && herd_bernoulli(op->rng_key, 0.5F) ? own * op->out_of_range : 0};
    return factors;
}

HERD_INLINE float herd_times(float factor, float value) {
    return factor != 0 ? factor * value : 0;
}

HERD_INLINE float herd_chain_slope(herd_chain_factors factors, float y, float difference) {
    return herd_times(factors.posterior, difference) - herd_times(factors.output, y) -
           herd_times(factors.excess, y - herd_chain_clamp(y));
}

#endif
