/* The numerator of the chain objective: forward-backward over a small graph for each sequence, in
 * logarithms. Both of Kaldi's numerators take this form.
 *
 * A step is one frame of one sequence, and steps are numbered sequence by sequence. Each leads from
 * one span of states to the next. A lattice has new states in every span; a graph with cycles has
 * the same ones again. A piece is a run of steps that depends on no others: as a rule, a sequence.
 */
#ifndef HERD_OPS_DEFS_NUMERATOR_H
#define HERD_OPS_DEFS_NUMERATOR_H

#include "ops/scalar.h"

typedef struct {
    int from, to, pdf;
    float log_prob;
} herd_num_arc;

/* A state's arcs, and its entries in `into`, end where the next state's start. */
typedef struct {
    int first_arc, first_into;
    float final; /* A log-probability. */
} herd_num_state;

typedef struct {
    int first, end;
    int shift; /* From a state's number to its cell in alphas and betas. */
} herd_num_span;

typedef struct {
    herd_num_span from, to;
    int piece;
} herd_num_step;

/* Its first span is one state. An unused piece has no steps. */
typedef struct {
    int first_step, end_step;
} herd_num_piece;

/* Sets a double in `totals` to the log-probability of each piece. `posteriors` is optional, and
 * has y's shape. `alphas` and `betas` are rows of doubles to work in. */
typedef struct {
    herd_view totals, posteriors, alphas, betas, y;
    herd_view pieces, steps, states, arcs;
    herd_view into; /* The numbers of the arcs, in order of destination. */
    int sequences;
} herd_numerator_op;

/* The sum is exp(peak) * rest. Only `peak` grows with the length of a sequence. */
typedef struct {
    double peak;
    float rest;
} herd_logsumexp;

HERD_INLINE herd_logsumexp herd_log_term(double value) {
    herd_logsumexp term = {value, 1};
    return term;
}

HERD_INLINE herd_logsumexp herd_logsumexp_add(herd_logsumexp a, herd_logsumexp b) {
    herd_logsumexp high = a.peak < b.peak ? b : a, low = a.peak < b.peak ? a : b;
    if (low.peak != -INFINITY)
        high.rest += low.rest * expf((float)(low.peak - high.peak));
    return high;
}

HERD_INLINE double herd_log_value(herd_logsumexp sum) {
    return sum.peak + logf(sum.rest);
}

HERD_INLINE const herd_num_step *herd_num_step_at(const herd_numerator_op *op, int step) {
    return (const herd_num_step *)op->steps.v + step;
}

HERD_INLINE const herd_num_state *herd_num_state_at(const herd_numerator_op *op, int state) {
    return (const herd_num_state *)op->states.v + state;
}

/* The time-major row of a step. */
HERD_INLINE int herd_num_row(const herd_numerator_op *op, int step) {
    int frames = op->y.rows / op->sequences;
    return step % frames * op->sequences + step / frames;
}

HERD_INLINE double herd_num_score(const herd_numerator_op *op, int row, herd_num_arc arc) {
    const void *at = herd_element(op->y, row, arc.pdf);
#ifdef __CUDA_ARCH__
    if (op->y.type == HERD_BF16)
        return (double)arc.log_prob + __bfloat162float(*(const __nv_bfloat16 *)at);
    if (op->y.type == HERD_F16)
        return (double)arc.log_prob + __half2float(*(const __half *)at);
#endif
    return (double)arc.log_prob + *(const float *)at;
}

/* The alpha of a state after a step, or its beta before one, from one in every `ways` of its arcs.
 */
HERD_INLINE herd_logsumexp herd_num_gather(const herd_numerator_op *op, bool backward,
                                           herd_num_step step, int row, int state, int way,
                                           int ways) {
    const herd_num_state *own = herd_num_state_at(op, state);
    const double *cells = herd_doubles(backward ? op->betas : op->alphas, 0);
    herd_num_span span = backward ? step.to : step.from;
    herd_logsumexp sum = herd_log_term(-INFINITY);
    int end = backward ? own[1].first_arc : own[1].first_into;
    for (int i = way + (backward ? own->first_arc : own->first_into); i < end; i += ways) {
        herd_num_arc arc =
            ((const herd_num_arc *)op->arcs.v)[backward ? i : ((int *)op->into.v)[i]];
        int other = backward ? arc.to : arc.from;
        if (other >= span.first && other < span.end)
            sum = herd_logsumexp_add(
                sum, herd_log_term(cells[other + span.shift] + herd_num_score(op, row, arc)));
    }
    return sum;
}

/* What a state of a piece's last span adds to its total. */
HERD_INLINE herd_logsumexp herd_num_ending(const herd_numerator_op *op, herd_num_span last,
                                           int state) {
    return herd_log_term(herd_doubles(op->alphas, 0)[state + last.shift] +
                         herd_num_state_at(op, state)->final);
}

/* The posterior of an arc that leaves the step's first span. */
HERD_INLINE float herd_num_posterior(const herd_numerator_op *op, herd_num_step step, int row,
                                     herd_num_arc arc) {
    return expf((float)(herd_doubles(op->alphas, 0)[arc.from + step.from.shift] +
                        herd_num_score(op, row, arc) +
                        herd_doubles(op->betas, 0)[arc.to + step.to.shift] -
                        herd_doubles(op->totals, 0)[step.piece]));
}

#endif
