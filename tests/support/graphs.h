/* Seeded FSTs for chain training. */
#ifndef HERD_TESTS_SUPPORT_GRAPHS_H
#define HERD_TESTS_SUPPORT_GRAPHS_H

#include "base/random.h"
#include "fst/fst.h"

/* Every state is final, and has about `fan` arcs to any others. */
herd_fst random_graph(herd_ctx *cx, herd_rng *rng, int states, int fan, int pdfs);
/* Every path is `frames` long. */
herd_fst random_lattice(herd_ctx *cx, herd_rng *rng, int frames, int pdfs);

#endif
