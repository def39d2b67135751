/* OpenFst's weighted acceptors, as chain training uses them. An FST is a view; functions that make
 * one put its arrays in an arena, and give {0} on failure. */
#ifndef HERD_FST_FST_H
#define HERD_FST_FST_H

#include "base/arena.h"
#include "io/in.h"
#include "io/out.h"

typedef struct {
    int label;  /* In chain training, the pdf plus 1. 0 is epsilon. */
    float cost; /* A negated natural log of a probability. */
    int to;
} herd_arc;

/* The start and each arc's .to are known to be states, and no label is negative. */
typedef struct {
    int states, start;
    const int *first; /* State s has arcs[first[s] .. first[s + 1]). */
    const herd_arc *arcs;
    const float *finals; /* The cost of ending in each state; INFINITY where a path cannot end. */
    uint64_t properties; /* OpenFst's summary of the graph if it was stored, and otherwise 0. */
} herd_fst;

static inline int herd_fst_arcs(const herd_fst *fst) {
    return fst->states ? fst->first[fst->states] : 0;
}

/* A whole file such as den.fst, owned by cx: OpenFst's vector or compact acceptor form, or
 * what fstprint prints. Only input labels are kept. */
herd_fst herd_load_fst(herd_ctx *cx, const char *rxfilename);

/* An FST inside a Kaldi stream. Text ends with a blank line; binary is written in compact form. */
herd_fst herd_read_fst(herd_in *in, herd_arena *arena);
void herd_write_fst(herd_out *out, const herd_fst *fst);

/* OpenFst's property bits, worked out from the graph. */
uint64_t herd_fst_properties(herd_ctx *cx, const herd_fst *fst);
bool herd_fst_has_epsilons(const herd_fst *fst);
/* The FSTs one after another, without epsilons and with the states in breadth-first order, as Kaldi
 * merges supervisions. Each epsilon must lead to a state of a higher number. */
herd_fst herd_fst_concat(herd_ctx *cx, herd_arena *arena, const herd_fst *fsts, int count);

#endif
