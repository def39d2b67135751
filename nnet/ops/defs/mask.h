/* Random masks. Each element is a function of the random key and of its place alone. */
#ifndef HERD_OPS_DEFS_MASK_H
#define HERD_OPS_DEFS_MASK_H

#include "ops/step_control.h"

/* p is the proportion. */
typedef enum {
    HERD_MASK_PLAIN,      /* 0 with probability p, and otherwise 1. */
    HERD_MASK_COUPLED,    /* Likewise, but up to p = 1/2 columns 0 and 1 are never both 0. */
    HERD_MASK_RESCALED,   /* 0 with probability p, and otherwise 1 / (1 - p). */
    HERD_MASK_CONTINUOUS, /* Uniform on [1 - 2p, 1 + 2p]. */
    HERD_MASK_BANDS,      /* Each row has up to `longest` zeros, in up to `regions` bands. */
    HERD_MASK_RUNS,       /* Each sequence has runs of up to `longest` frames of zeros, with gaps of
                           * up to `longest_gap`. It starts with a gap with odds `gap_first`. */
} herd_mask_form;

/* y = rows first_row and on of a mask, whose columns repeat after `block`. */
typedef struct {
    herd_view y, proportion;
    herd_rng_key rng_key;
    herd_mask_form form;
    int first_row, block, sequences;
    int longest, longest_gap, regions;
    float gap_first;
} herd_draw_mask_op;

/* Uniform on 0 .. count - 1. */
HERD_INLINE int herd_draw_below(uint32_t key, int i, int j, int count) {
    return (int)(herd_uniform(key, i, j) * (float)count) % count;
}

/* The zeros start as one band, which may wrap around. Each further region mirrors a random half of
 * the columns, so we trace the column back through those. */
HERD_INLINE bool herd_in_band(const herd_draw_mask_op *op, uint32_t key, int row, int c) {
    int n = op->block, half = n / 2;
    for (int region = op->regions - 1; region > 0; region--) {
        int start = herd_draw_below(key, row, 1 + region, n), offset = (c - start + n) % n;
        if (offset <= half && (offset < half / 2 || half - offset < half / 2))
            c = (start + half - offset) % n;
    }
    return (c - herd_draw_below(key, row, 1, n) + n) % n <
           herd_draw_below(key, row, 0, op->longest + 1);
}

HERD_INLINE bool herd_in_run(const herd_draw_mask_op *op, uint32_t key, int row) {
    int sequence = row % op->sequences, frame = row / op->sequences;
    bool zeros = !(herd_uniform(key, sequence, 0) < op->gap_first);
    for (int i = 1;; i++, zeros = !zeros) {
        frame -= 1 + herd_draw_below(key, sequence, i, zeros ? op->longest : op->longest_gap);
        if (frame < 0)
            return zeros;
    }
}

HERD_INLINE float herd_mask_at(const herd_draw_mask_op *op, uint32_t key, int r, int c) {
    int row = op->first_row + r;
    c %= op->block;
    if (op->form == HERD_MASK_BANDS || op->form == HERD_MASK_RUNS)
        return op->form == HERD_MASK_BANDS ? !herd_in_band(op, key, row, c)
                                           : !herd_in_run(op, key, row);
    float p = *herd_floats(op->proportion, 0);
    if (op->form == HERD_MASK_COUPLED && c == 1)
        return herd_uniform(key, row, 0) < 1 - p;
    float draw = herd_uniform(key, row, c);
    if (op->form == HERD_MASK_CONTINUOUS)
        return 1 + 2 * p * (2 * draw - 1);
    return draw < p ? 0 : op->form == HERD_MASK_RESCALED ? 1 / (1 - p) : 1;
}

#endif
