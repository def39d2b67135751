/* The clipping of derivatives in older recurrent networks, and its self-repair. */
#ifndef HERD_OPS_DEFS_CLIP_H
#define HERD_OPS_DEFS_CLIP_H

#include "ops/scalar.h"
#include "ops/step_control.h"

/* The columns of `row_stats`. An input's excess is how far it lies beyond the repair's target. */
enum {
    HERD_ROW_STAT_CLIPPED,
    HERD_ROW_STAT_NORM,
    HERD_ROW_STAT_EXCESS,
    HERD_ROW_STAT_DOT,
    HERD_ROW_STATS
};

/* dx = dy, with each row's norm, or each element, limited to the threshold. `row_stats` says
 * whether a row was scaled down, and gives the norms of dx and of the excess, and their dot
 * product. */
typedef struct {
    herd_view dx, row_stats;
    herd_mix x, dy;
    float threshold, target;
    bool by_norm;
} herd_clip_op;

HERD_INLINE float herd_excess(float x, float target) {
    return copysignf(fmaxf(fabsf(x) - target, 0), x);
}

HERD_INLINE float herd_row_clip(const herd_clip_op *op, float squares) {
    return op->by_norm && squares > op->threshold * op->threshold ? op->threshold / sqrtf(squares)
                                                                  : 1;
}

HERD_INLINE float herd_clipped(const herd_clip_op *op, float dy, float row_clip) {
    return op->by_norm ? row_clip * dy : fminf(fmaxf(dy, -op->threshold), op->threshold);
}

HERD_INLINE void herd_set_row_stats(const herd_clip_op *op, int r, float row_clip, float squares,
                                    float excess_squares, float dot) {
    float *row_stats = herd_floats(op->row_stats, r);
    row_stats[HERD_ROW_STAT_CLIPPED] = row_clip < 1 ? 1.0F : 0.0F;
    row_stats[HERD_ROW_STAT_NORM] = sqrtf(squares);
    row_stats[HERD_ROW_STAT_EXCESS] = sqrtf(excess_squares);
    row_stats[HERD_ROW_STAT_DOT] = dot;
}

enum { HERD_CLIP_ROWS, HERD_CLIP_CLIPPED, HERD_CLIP_PASSES, HERD_CLIP_REPAIRS, HERD_CLIP_STATS };

/* Adds `row_stats` to a row of statistics. Then, with the given chance and if more than
 * `proportion` of all rows so far were clipped, subtracts a multiple of the excess from dx, keeping
 * the sum of its rows' norms. `factors` is room for two floats: the new dx is factors[1] * (dx -
 * factors[0] * excess). */
typedef struct {
    herd_view dx, stats, factors, row_stats;
    herd_mix x;
    float target, proportion, scale, chance;
    bool by_norm;
    herd_rng_key rng_key;
} herd_clip_repair_op;

/* Updates the statistics and sets factors[0], from the column sums of `row_stats`. */
HERD_INLINE void herd_plan_clip_repair(const herd_clip_repair_op *op, const float *sums) {
    double *stats = herd_doubles(op->stats, 0);
    stats[HERD_CLIP_ROWS] += op->by_norm ? op->row_stats.rows : 0;
    stats[HERD_CLIP_CLIPPED] += sums[HERD_ROW_STAT_CLIPPED];
    stats[HERD_CLIP_PASSES]++;
    float share = (float)(stats[HERD_CLIP_CLIPPED] / fmax(stats[HERD_CLIP_ROWS], 1.0));
    bool due = op->scale != 0 && share > op->proportion && herd_bernoulli(op->rng_key, op->chance);
    stats[HERD_CLIP_REPAIRS] += due;
    float strength = op->scale * share * sums[HERD_ROW_STAT_NORM] / op->chance;
    *herd_floats(op->factors, 0) =
        due && sums[HERD_ROW_STAT_EXCESS] > 0 ? strength / sums[HERD_ROW_STAT_EXCESS] : 0;
}

HERD_INLINE float herd_repaired_norm(const herd_clip_repair_op *op, int r) {
    const float *row_stats = herd_floats(op->row_stats, r);
    float k = *herd_floats(op->factors, 0);
    float norm = row_stats[HERD_ROW_STAT_NORM], excess = k * row_stats[HERD_ROW_STAT_EXCESS];
    return sqrtf(fmaxf(norm * norm - 2 * k * row_stats[HERD_ROW_STAT_DOT] + excess * excess, 0));
}

/* Sets factors[1], from the sums of the rows' norms before and after the repair. */
HERD_INLINE void herd_keep_norms(const herd_clip_repair_op *op, float before, float after) {
    float *factors = herd_floats(op->factors, 0);
    factors[1] = factors[0] != 0 && after > 0 ? before / after : 1;
}

HERD_INLINE float herd_repaired(const herd_clip_repair_op *op, float dx, float x) {
    const float *factors = herd_floats(op->factors, 0);
    return factors[1] * (dx - factors[0] * herd_excess(x, op->target));
}

#endif
