/* Self-repair: finding the units of a nonlinearity whose mean slope is out of range, and the way to
 * push them. The backward ops of activation.h and recurrent.h add the push to their derivatives.
 * ClipGradient's repair is another rule, and is in clip.h. */
#ifndef HERD_OPS_DEFS_SELF_REPAIR_H
#define HERD_OPS_DEFS_SELF_REPAIR_H

#include "ops/defs/activation.h"

/* The way to push the input of a unit whose slope is too low. */
HERD_INLINE float herd_repair_direction(herd_activation f, float y) {
    return f == HERD_RELU ? 1 : f == HERD_SIGMOID ? 1 - 2 * y : -y;
}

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

#endif
