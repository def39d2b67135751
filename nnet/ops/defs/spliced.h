/* Products whose left operand is spliced from several frames, and is never stored. They serve Tdnn
 * and convolution on a GPU. */
#ifndef HERD_OPS_DEFS_SPLICED_H
#define HERD_OPS_DEFS_SPLICED_H

#include "ops/defs/normalize.h"

/* Each row of a source has `count` windows. Window p is `width` columns from first + p * step on,
 * and is zero outside the source. A Tdnn has one window, and a convolution one for each height. */
typedef struct {
    int count, width, first, step;
} herd_windows;

/* Row r * windows.count + p of y is bias + add + the sum over x's terms of
 *     (window p of the term's row r) * (the term's block of w).
 * A block starts at the row of w that the term's `col` gives, and may be stored transposed. The
 * terms have one scale. `add` has at most one term, and no map gives a frame several sources.
 *
 * If `moments` has a transform or `slopes` has means, that op follows, with y as its x or dy. */
typedef struct {
    herd_view y, w, bias;
    herd_mix x, add;
    herd_windows windows;
    bool w_transposed;
    bool rectify; /* Then y = max(y, 0). There is no `add`. */
    herd_batch_moments_op moments;
    herd_batch_slopes_op slopes;
} herd_spliced_gemm_op;

/* The gradient of a transposed w, in FP32. Row r of dy has the derivatives of all the windows of
 * row r side by side. The terms' blocks make up all of the gradient. */
typedef struct {
    herd_view gradient, dy;
    herd_mix x;
    herd_windows windows;
} herd_spliced_gradient_op;

/* The row of a term's source that row r of its mix reads, or -1. */
HERD_INLINE int herd_spliced_row(const herd_term *term, int sequences, int r) {
    if ((unsigned)(r - term->row) >= (unsigned)term->rows)
        return -1;
    herd_sources sources = herd_sources_of(term, sequences, r);
    return sources.count ? herd_source_row(sources, 0) : -1;
}

/* Whether a view is whole vectors of 16 bytes, of a 16-bit type. */
static inline bool herd_has_octets(herd_view m, int type) {
    return m.v && m.type == type && herd_type_size(type) == 2 && (uintptr_t)m.v % 16 == 0 &&
           m.stride % 8 == 0 && m.cols % 8 == 0;
}

static inline bool herd_terms_have_octets(const herd_mix *x, int type) {
    for (const herd_term *t = x->terms; t < x->terms + x->count; t++)
        if (!herd_has_octets(t->src, type) || t->scale != x->terms[0].scale ||
            t->src.loss_scale != x->terms[0].src.loss_scale)
            return false;
    return true;
}

static inline bool herd_windows_have_octets(herd_windows windows) {
    return windows.width > 0 && (windows.width | windows.first | windows.step) % 8 == 0;
}

/* Whether the operands suit a GPU's tensor cores. If not, it takes a very slow way. */
static inline bool herd_spliced_gemm_is_fast(const herd_spliced_gemm_op *op) {
    int type = op->y.type;
    return op->y.rows > 0 && op->y.cols > 0 && op->x.count > 0 && op->x.terms[0].scale != 0 &&
           herd_has_octets(op->y, type) && herd_has_octets(op->w, type) &&
           (!op->bias.v || herd_has_octets(op->bias, type)) &&
           herd_terms_have_octets(&op->x, type) && herd_terms_have_octets(&op->add, type) &&
           herd_windows_have_octets(op->windows);
}

/* Likewise for the operands of `slopes`. */
static inline bool herd_spliced_slopes_are_fast(const herd_batch_slopes_op *op, int type) {
    const herd_term *x = op->in.x.terms;
    herd_view mask = op->in.mask;
    return op->in.x.count == 1 && herd_has_octets(x->src, type) && !x->map && x->scale == 1 &&
           x->rows == op->in.x.rows && x->src.cols == op->in.x.cols && !op->dy_copy.v &&
           (!mask.v || ((uintptr_t)mask.v % 16 == 0 && mask.stride % 4 == 0));
}

#endif
