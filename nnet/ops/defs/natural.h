/* The steps of online natural gradient that are not plain products. program/natural_gradient.c
 * puts them together and explains the notation. */
#ifndef HERD_OPS_DEFS_NATURAL_H
#define HERD_OPS_DEFS_NATURAL_H

#include "ops/defs/linear.h"
#include "ops/scalar.h"
#include "ops/step_control.h"

enum { HERD_MAX_RANK = 512 };

/* The rows of a preconditioner's `spectrum`, and the columns of its last row. */
enum { HERD_SPECTRUM_D, HERD_SPECTRUM_E, HERD_SPECTRUM_TOTALS, HERD_SPECTRUM_ROWS };
enum { HERD_TOTAL_RHO, HERD_TOTAL_SQUARES, HERD_TOTAL_ROWS, HERD_TOTALS };

#define HERD_FISHER_FLOOR 1e-10         /* Under d and rho. */
#define HERD_FISHER_RELATIVE_FLOOR 5e-4 /* The same, against the largest eigenvalue. */
#define HERD_ORTHOGONAL_ENOUGH 1e-3F
#define HERD_LARGEST_CORRECTION 100.0F

/* Sets H = X W', shrunk = X - H W and factor = before * |X| / |shrunk|, and stores |X|^2 and X's
 * rows in the spectrum. As W's rows are orthogonal, |X|^2 = |shrunk|^2 + the sum of
 * (2 - e[j]) H[.][j]^2, which saves a pass over X. w, h and shrunk are aligned, and of one type. */
typedef struct {
    herd_view shrunk, h, factor, spectrum, before, w;
    herd_mix x;
    herd_view unit; /* An optional float that multiplies the factor too. */
} herd_ng_shrink_op;

enum { HERD_NG_CHUNK = 32, HERD_NG_FUSED_RANK = 80 };

/* Whether a GPU can do the op in one kernel, with no copy of x. x must be whole 16-bit views side
 * by side, each aligned and starting at a multiple of HERD_NG_CHUNK columns, and then perhaps a
 * column of ones. */
static inline bool herd_ng_reads_in_place(const herd_mix *x, herd_view w) {
    int col = 0;
    for (const herd_term *t = x->terms; t < x->terms + x->count; t++) {
        herd_view m = t->src;
        bool ones = !m.v && m.cols == 1 && col > 0 && col == x->cols - 1;
        bool aligned = m.v && m.type == w.type && (uintptr_t)m.v % 16 == 0 && m.stride % 8 == 0 &&
                       herd_round_up(m.cols, 8) <= m.cols + m.pad_cols && col % HERD_NG_CHUNK == 0;
        if (!(ones || aligned) || t->col != col || t->map || t->rows != x->rows || t->scale != 1)
            return false;
        col += m.cols;
    }
    return col == x->cols && x->rows > 0 && herd_type_size(w.type) == 2 &&
           w.rows <= HERD_NG_FUSED_RANK;
}

/* Otherwise it takes two products, and this is its X: x's one view, or a copy in `shrunk`. */
static inline herd_view herd_ng_dense_input(const herd_ng_shrink_op *op) {
    const herd_term *t = op->x.terms;
    bool plain = op->x.count == 1 && t->src.v && !t->map && t->scale == 1 &&
                 t->rows == op->x.rows && t->src.cols == op->x.cols;
    return plain ? t->src : op->shrunk;
}

static inline void herd_ng_products(const herd_ng_shrink_op *op, herd_gemm_op products[2]) {
    memset(products, 0, 2 * sizeof *products);
    products[0].c = products[1].a = op->h;
    products[0].a = products[1].add = herd_ng_dense_input(op);
    products[0].b = products[1].b = op->w;
    products[0].b_transposed = true;
    products[0].scale = 1;
    products[1].c = op->shrunk;
    products[1].scale = -1;
}

/* Stores the totals of X, given its rows and the two parts of its squares. Returns |X| / |shrunk|.
 */
HERD_INLINE double herd_ng_note_totals(float *totals, int rows, double shrunk, double removed) {
    totals[HERD_TOTAL_SQUARES] = (float)(shrunk + removed);
    totals[HERD_TOTAL_ROWS] = (float)rows;
    return shrunk > 0 ? sqrt((shrunk + removed) / shrunk) : 1;
}

HERD_INLINE void herd_finish_scale(const herd_ng_shrink_op *op, double shrunk, double removed) {
    double ratio = herd_ng_note_totals(herd_floats(op->spectrum, HERD_SPECTRUM_TOTALS), op->h.rows,
                                       shrunk, removed);
    ratio *= op->unit.v ? *herd_floats(op->unit, 0) : 1;
    *herd_floats(op->factor, 0) = (float)(*herd_floats(op->before, 0) * ratio);
}

/* One step of subspace iteration. `gram` is B B' for B = [W; J], with J from row gram.rows / 2.
 * Updates the spectrum, and sets `mixer` so that mixer * B is the next W. */
typedef struct {
    herd_view mixer, spectrum, gram;
    int dim;
    float alpha;
    float history; /* In rows, unless eta is given. */
    float eta;
} herd_ng_solve_op;

/* The weight of the newest minibatch. */
HERD_INLINE double herd_natural_eta(const herd_ng_solve_op *op) {
    double rows = herd_floats(op->spectrum, HERD_SPECTRUM_TOTALS)[HERD_TOTAL_ROWS];
    return op->eta > 0 ? op->eta : fmin(0.9, 1 - exp(-rows / op->history));
}

/* Row i of Y, the old basis times the new Fisher matrix, is *of_w W[i] + *of_j J[i]. */
HERD_INLINE void herd_natural_blend(const herd_ng_solve_op *op, int i, double *of_w, double *of_j) {
    const float *totals = herd_floats(op->spectrum, HERD_SPECTRUM_TOTALS);
    double eta = herd_natural_eta(op), d = herd_floats(op->spectrum, HERD_SPECTRUM_D)[i];
    double length = sqrt((double)herd_floats(op->spectrum, HERD_SPECTRUM_E)[i]);
    *of_w = (1 - eta) * (d + totals[HERD_TOTAL_RHO]) / length;
    *of_j = eta / totals[HERD_TOTAL_ROWS] / length;
}

/* Element (i, j) of Y Y'. */
HERD_INLINE double herd_natural_product(herd_view gram, const double *of_w, const double *of_j,
                                        int i, int j) {
    int half = gram.rows / 2, low = i < j ? i : j, high = i + j - low;
    const float *w = herd_floats(gram, low), *k = herd_floats(gram, half + low);
    return of_w[low] * (of_w[high] * w[high] + of_j[high] * w[half + high]) +
           of_j[low] * (of_w[high] * k[high] + of_j[high] * k[half + high]);
}

/* Takes Y's singular values, largest first, and floors them. Writes the next d, e and rho. */
HERD_INLINE void herd_natural_advance(const herd_ng_solve_op *op, int rank, float *singular) {
    float *d = herd_floats(op->spectrum, HERD_SPECTRUM_D);
    float *e = herd_floats(op->spectrum, HERD_SPECTRUM_E);
    float *totals = herd_floats(op->spectrum, HERD_SPECTRUM_TOTALS);
    float eta = (float)herd_natural_eta(op), rho = totals[HERD_TOTAL_RHO], dim = (float)op->dim;
    float least = rho * (1 - eta), old_sum = 0, explained = 0, new_sum = 0;
    for (int i = 0; i < rank; i++) {
        singular[i] = fmaxf(singular[i], least);
        old_sum += d[i];
        explained += singular[i];
    }
    float trace = eta * totals[HERD_TOTAL_SQUARES] / totals[HERD_TOTAL_ROWS] +
                  (1 - eta) * (dim * rho + old_sum);
    float lowest = fmaxf((float)HERD_FISHER_FLOOR, (float)HERD_FISHER_RELATIVE_FLOOR * singular[0]);
    rho = (trace - explained) / (dim - (float)rank);
    for (int i = 0; i < rank; i++)
        new_sum += fmaxf(singular[i] - rho, lowest);
    totals[HERD_TOTAL_RHO] = fmaxf(rho, lowest);
    float beta = totals[HERD_TOTAL_RHO] * (1 + op->alpha) + op->alpha * new_sum / dim;
    for (int i = 0; i < rank; i++) {
        float next = fmaxf(singular[i] - rho, lowest);
        d[i] = next;
        e[i] = next / (next + beta);
    }
}

/* Sets what row j of Y gives to row i of the next W, once the spectrum has advanced. `weight` is
 * element j of the i-th left singular vector, over its singular value. */
HERD_INLINE void herd_natural_mix(const herd_ng_solve_op *op, int i, int j, double weight,
                                  const double *of_w, const double *of_j) {
    weight *= sqrtf(herd_floats(op->spectrum, HERD_SPECTRUM_E)[i]);
    herd_floats(op->mixer, i)[j] = (float)(weight * of_w[j]);
    herd_floats(op->mixer, i)[op->gram.rows / 2 + j] = (float)(weight * of_j[j]);
}

/* Given gram = w w', sets `mixer` so that the rows of mixer * w are orthogonal, with squared norms
 * e. If they are too nearly dependent for that, w itself is orthogonalised by Gram-Schmidt. */
typedef struct {
    herd_view mixer, w, gram, spectrum;
} herd_ng_reorthogonalize_op;

HERD_INLINE bool herd_has_direction(float squares) {
    return squares > 1e-30F && isfinite(squares);
}

/* What replaces a row that has nothing left after Gram-Schmidt. */
HERD_INLINE float herd_random_direction(int attempt, int row, int col) {
    return herd_uniform((uint32_t)attempt, (uint32_t)row, (uint32_t)col) - 0.5F;
}

/* A row that keeps less than this share of its squares is mostly rounding, and is orthogonalised
 * again. */
#define HERD_LEAST_REMAINDER 0.01F
enum { HERD_REORTHOGONALIZE_ATTEMPTS = 8 };

#endif
