/* The clipping of derivatives in older recurrent networks, and its self-repair. */
#ifndef HERD_OPS_DEFS_CLIP_H
#define HERD_OPS_DEFS_CLIP_H

#include "ops/control.h"
#include "ops/scalar.h"

/* The columns of a row's notes. Its pull is how far its inputs lie beyond the repair's target. */
enum { HERD_NOTE_CLIPPED, HERD_NOTE_NORM, HERD_NOTE_PULL, HERD_NOTE_OVERLAP, HERD_NOTES };

/* dx = dy, with each row's norm, or each element, limited to the threshold. The notes say whether a
 * row was scaled down, and give the norms of dx and of the pull, and their dot product. */
typedef struct {
    herd_view dx, notes;
    herd_mix x, dy;
    float threshold, target;
    bool by_norm;
} herd_clip_op;

HERD_INLINE float herd_pull(float x, float target) {
    return copysignf(fmaxf(fabsf(x) - target, 0), x);
}

HERD_INLINE float herd_row_clip(const herd_clip_op *op, float squares) {
    return op->by_norm && squares > op->threshold * op->threshold ? op->threshold / sqrtf(squares)
                                                                  : 1;
}

HERD_INLINE float herd_clipped(const herd_clip_op *op, float dy, float row_clip) {
    return op->by_norm ? row_clip * dy : fminf(fmaxf(dy, -op->threshold), op->threshold);
}

HERD_INLINE void herd_note_row(const herd_clip_op *op, int r, float row_clip, float squares,
                               float pull_squares, float overlap) {
    float *notes = herd_floats(op->notes, r);
    notes[HERD_NOTE_CLIPPED] = row_clip < 1 ? 1.0F : 0.0F;
    notes[HERD_NOTE_NORM] = sqrtf(squares);
    notes[HERD_NOTE_PULL] = sqrtf(pull_squares);
    notes[HERD_NOTE_OVERLAP] = overlap;
}

enum { HERD_CLIP_ROWS, HERD_CLIP_CLIPPED, HERD_CLIP_PASSES, HERD_CLIP_REPAIRS, HERD_CLIP_STATS };

/* Adds the notes to a row of statistics. Then, with the given chance and if more than `proportion`
 * of all rows so far were clipped, turns dx against the pull, keeping the sum of its rows' norms.
 * `verdict` is room for two floats: the new dx is verdict[1] * (dx - verdict[0] * pull). */
typedef struct {
    herd_view dx, stats, verdict, notes;
    herd_mix x;
    float target, proportion, scale, chance;
    bool by_norm;
    herd_rng_key rng_key;
} herd_clip_repair_op;

/* Given the sums of the notes. */
HERD_INLINE void herd_judge_clipping(const herd_clip_repair_op *op, const float *sums) {
    double *stats = herd_doubles(op->stats, 0);
    stats[HERD_CLIP_ROWS] += op->by_norm ? op->notes.rows : 0;
    stats[HERD_CLIP_CLIPPED] += sums[HERD_NOTE_CLIPPED];
    stats[HERD_CLIP_PASSES]++;
    float share = (float)(stats[HERD_CLIP_CLIPPED] / fmax(stats[HERD_CLIP_ROWS], 1.0));
    bool due = op->scale != 0 && share > op->proportion && herd_bernoulli(op->rng_key, op->chance);
    stats[HERD_CLIP_REPAIRS] += due;
    float strength = op->scale * share * sums[HERD_NOTE_NORM] / op->chance;
    *herd_floats(op->verdict, 0) =
        due && sums[HERD_NOTE_PULL] > 0 ? strength / sums[HERD_NOTE_PULL] : 0;
}

HERD_INLINE float herd_repaired_norm(const herd_clip_repair_op *op, int r) {
    const float *notes = herd_floats(op->notes, r);
    float k = *herd_floats(op->verdict, 0);
    float norm = notes[HERD_NOTE_NORM], pull = k * notes[HERD_NOTE_PULL];
    return sqrtf(fmaxf(norm * norm - 2 * k * notes[HERD_NOTE_OVERLAP] + pull * pull, 0));
}

/* Given the sums of the rows' norms before and after the pull. */
HERD_INLINE void herd_keep_norms(const herd_clip_repair_op *op, float before, float after) {
    float *verdict = herd_floats(op->verdict, 0);
    verdict[1] = verdict[0] != 0 && after > 0 ? before / after : 1;
}

HERD_INLINE float herd_repaired(const herd_clip_repair_op *op, float dx, float x) {
    const float *verdict = herd_floats(op->verdict, 0);
    return verdict[1] * (dx - verdict[0] * herd_pull(x, op->target));
}

#endif
