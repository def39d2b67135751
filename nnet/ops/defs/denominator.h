/* The denominator of the chain objective: forward-backward over one graph for all sequences.
 *
 * Arcs with the same destination and pdf form a bundle. Real graphs have about two bundles for each
 * state and a dozen arcs in each, so emissions and posteriors cost little beside the arcs' sums.
 * With c the leak, w an arc's probability and e a bundle's emission, a frame of each direction is
 *
 *   arrival[b] = e * (sum of w * alpha[source] / s + c * entry[b])     over the arcs of bundle b
 *   alpha[state] = sum of arrival[b],  s = sum of alpha                over the state's bundles
 *
 *   beta[state] = sum of w * onward[b] / r + c                         over the arcs that leave it
 *   onward[b] = e * beta[its state],  r = sum of entry[b] * onward[b]
 *
 * where entry[b] is the sum of w * initial[source], and s and r come from the frame before. Neither
 * direction needs the other, and a bundle's posterior is proportional to arrival * beta.
 *
 * Sequences lie side by side in tiles of up to 32 lanes, so each arc moves whole vectors. */
#ifndef HERD_OPS_DEFS_DENOMINATOR_H
#define HERD_OPS_DEFS_DENOMINATOR_H

#include "ops/scalar.h"

/* Outputs are held within this of zero before they are exponentiated. */
#define HERD_CHAIN_RANGE 30.0F

enum { HERD_FORWARD, HERD_BACKWARD, HERD_DIRECTIONS };
enum { HERD_MOST_LANES = 32 };

typedef struct {
    int from; /* A state in the forward direction, and a bundle in the backward one. */
    float weight;
} herd_den_arc;

typedef struct {
    int pdf, end_arc; /* Its forward arcs follow those of the bundle before. */
    float entry;
    int number; /* Its place in the graph's table. */
} herd_den_bundle;

/* The work on one state. */
typedef struct {
    int state, first_bundle, end_bundle, first_arc, end_arc;
} herd_den_visit;

/* These limits let a chunk and its lines fit in the 48 KB of shared memory that every card gives a
 * block. */
enum {
    HERD_CHUNK_LINES = 256,
    HERD_CHUNK_VISITS = 72,
    HERD_CHUNK_BUNDLES = 144,
    HERD_CHUNK_ARCS = 1216,
};

/* Some visits with tables of their own, in which a pdf or an arc's `from` is the number of a line.
 * A line holds a tile's lanes for one of the `items`. A chunk with a count of 0 stands for one
 * visit that fits in none, and that visit refers to the graph's tables. */
typedef struct {
    int count;
    int heavy;     /* The first visits have so many arcs that several threads share each. */
    int emissions; /* The first items are pdfs. The others are what arcs come from, or -1. */
    int padding;
    int items[HERD_CHUNK_LINES];
    herd_den_visit visits[HERD_CHUNK_VISITS];
    herd_den_bundle bundles[HERD_CHUNK_BUNDLES];
    herd_den_arc arcs[HERD_CHUNK_ARCS];
} herd_den_chunk;

/* The forward or the backward pass over all states. Only a GPU has it in chunks too. */
typedef struct {
    const herd_den_visit *visits;
    const herd_den_arc *arcs;
    const herd_den_chunk *chunks;
    int chunk_count;
} herd_den_pass;

typedef struct {
    int bundle, state;
} herd_den_member;

/* Constant tables in device memory. */
typedef struct {
    int states, bundle_count, pdfs;
    herd_den_pass passes[HERD_DIRECTIONS];
    const herd_den_bundle *bundles;
    const int *first_member; /* A pdf's bundles are members[first_member[pdf] ..]. */
    const herd_den_member *members;
} herd_den_graph;

/* What the two directions leave. A tiled matrix has a row for each frame of each tile, which holds
 * the tile's lanes for each bundle, state or pdf. Without `betas` only the forward one runs. */
typedef struct {
    herd_den_graph graph;
    int sequences, frames;
    herd_view arrivals, betas; /* Tiled. */
    herd_view norms;           /* What turns each time-major row's products into posteriors. */
} herd_den_trellis;

/* The columns of `totals`, which has a row of doubles for each sequence. The balance is the
 * backward direction's total over the forward one's. */
enum { HERD_DEN_LOG_PROB, HERD_DEN_BALANCE, HERD_DEN_TOTALS };

/* `emissions` is a tiled workspace. */
typedef struct {
    herd_view totals, emissions, y;
    herd_den_trellis trellis;
    float leak;
} herd_denominator_op;

HERD_INLINE int herd_den_lanes(int sequences) {
    return sequences <= 8 ? 8 : sequences <= 16 ? 16 : HERD_MOST_LANES;
}

HERD_INLINE int herd_den_tiles(int sequences) {
    return (sequences + HERD_MOST_LANES - 1) / HERD_MOST_LANES;
}

HERD_INLINE float herd_chain_clamp(float y) {
    return y < -HERD_CHAIN_RANGE ? -HERD_CHAIN_RANGE : y > HERD_CHAIN_RANGE ? HERD_CHAIN_RANGE : y;
}

/* Sets a sequence's totals and norms, from each frame's s and r, which lie `stride` apart. */
HERD_INLINE void herd_den_finish(const herd_denominator_op *op, int sequence,
                                 const float *__restrict__ s, const float *__restrict__ r,
                                 int stride) {
    const herd_den_trellis *trellis = &op->trellis;
    float *__restrict__ norms = (float *)trellis->norms.v;
    double log_prob = log1pf(op->leak);
    float mass = 1;
    for (ptrdiff_t t = trellis->frames - 1; t >= 0; t--)
        log_prob += logf(s[t * stride]);
    for (ptrdiff_t t = trellis->frames - 1; norms && t >= 0; t--) {
        mass *= s[t * stride];
        norms[t * trellis->sequences + sequence] = 1 / mass;
        mass /= r[t * stride];
    }
    double *totals = herd_doubles(op->totals, sequence);
    totals[HERD_DEN_LOG_PROB] = log_prob;
    totals[HERD_DEN_BALANCE] = trellis->betas.v ? (1 + op->leak) / mass : 1;
}

#endif
