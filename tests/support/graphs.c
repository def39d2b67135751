#include "tests/support/graphs.h"

#include <math.h>

typedef struct {
    herd_ints first;
    HERD_LIST(herd_arc) arcs;
    HERD_LIST(float) finals;
} fst_builder;

/* A state with arcs to some of `count` states from bounds.to on, and labels up to bounds.label. */
static void add_state(herd_ctx *cx, herd_rng *rng, fst_builder *d, herd_arc bounds, int count,
                      int arcs, bool final) {
    *HERD_PUSH(cx, d->first) = d->arcs.n;
    *HERD_PUSH(cx, d->finals) = final ? (float)herd_random_uniform(rng) : INFINITY;
    for (int i = 0; i < arcs; i++) {
        herd_arc *arc = HERD_PUSH(cx, d->arcs);
        arc->label = 1 + herd_random_below(rng, bounds.label);
        arc->cost = 2 * (float)herd_random_uniform(rng);
        arc->to = bounds.to + herd_random_below(rng, count);
    }
}

static herd_fst finish(herd_ctx *cx, fst_builder *d) {
    *HERD_PUSH(cx, d->first) = d->arcs.n;
    return (herd_fst){.states = d->finals.n,
                      .start = 0,
                      .first = d->first.v,
                      .arcs = d->arcs.v,
                      .finals = d->finals.v};
}

herd_fst random_graph(herd_ctx *cx, herd_rng *rng, int states, int fan, int pdfs) {
    fst_builder d = {0};
    for (int s = 0; s < states; s++)
        add_state(cx, rng, &d, (herd_arc){.label = pdfs}, states,
                  1 + herd_random_below(rng, 2 * fan), true);
    return finish(cx, &d);
}

herd_fst random_lattice(herd_ctx *cx, herd_rng *rng, int frames, int pdfs) {
    enum { WIDTH = 2 };
    fst_builder d = {0};
    for (int t = 0; t <= frames; t++)
        for (int i = 0; i < (t ? WIDTH : 1); i++)
            add_state(cx, rng, &d, (herd_arc){.label = pdfs, .to = 1 + t * WIDTH}, WIDTH,
                      t < frames ? 3 : 0, t == frames);
    return finish(cx, &d);
}
