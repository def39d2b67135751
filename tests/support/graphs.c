#include "tests/support/graphs.h"

#include <math.h>

typedef struct {
    herd_ints first;
    HERD_LIST(herd_arc) arcs;
    HERD_LIST(float) finals;
} atomic_file;

/* A state with arcs to some of `count` states from reach.to on, and labels up to reach.label. */
static void add_state(herd_ctx *cx, herd_rng *rng, atomic_file *d, herd_arc computable, int count,
                      int arcs, bool final) {
    *HERD_PUSH(cx, d->first) = d->arcs.n;
    *HERD_PUSH(cx, d->finals) = final ? (float)herd_random_uniform(rng) : INFINITY;
    for (int i = 0; i < arcs; i++) {
        herd_arc *arc = HERD_PUSH(cx, d->arcs);
        arc->label = 1 + herd_random_below(rng, computable.label);
        arc->cost = 2 * (float)herd_random_uniform(rng);
        arc->to = computable.to + herd_random_below(rng, count);
    }
}

static herd_fst finish(herd_ctx *cx, atomic_file *d) {
    *HERD_PUSH(cx, d->first) = d->arcs.n;
    return (herd_fst){d->finals.n, 0, d->first.v, d->arcs.v, d->finals.v, 0};
}

herd_fst random_graph(herd_ctx *cx, herd_rng *rng, int states, int fan, int pdfs) {
    atomic_file d = {0};
    for (int s = 0; s < states; s++)
        add_state(cx, rng, &d, (herd_arc){.label = pdfs}, states,
                  1 + herd_random_below(rng, 2 * fan), true);
    return finish(cx, &d);
}

herd_fst random_lattice(herd_ctx *cx, herd_rng *rng, int frames, int pdfs) {
    enum { WIDTH = 2 };
    atomic_file d = {0};
    for (int t = 0; t <= frames; t++)
        for (int i = 0; i < (t ? WIDTH : 1); i++)
            add_state(cx, rng, &d, (herd_arc){.label = pdfs, .to = 1 + t * WIDTH}, WIDTH,
                      t < frames ? 3 : 0, t == frames);
    return finish(cx, &d);
}
