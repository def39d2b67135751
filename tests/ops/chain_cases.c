#include "tests/ops/compare_ops.h"
#include "tests/support/graphs.h"
#include "train/chain/denominator.h"
#include "train/chain/numerator.h"

#define CONSTANT(list) \
    herd_int_constants(t->p, (const int *)(list).v, (list).n *(int)(sizeof *(list).v / sizeof(int)))

static herd_numerator_op numerator_of(twin *t, herd_view y, int sequences, bool generic) {
    int frames = y.rows / sequences;
    herd_fst *fsts = HERD_NEW(t->cx, herd_fst, sequences);
    for (int n = 0; n < sequences; n++)
        fsts[n] = generic ? random_graph(t->cx, &t->rng, 50, 2, y.cols)
                          : random_lattice(t->cx, &t->rng, frames, y.cols);
    herd_numerator tables = {0};
    herd_numerator_set(t->cx, &tables, &(herd_chain){1, generic, sequences, fsts}, frames,
                       sequences);
    herd_numerator_op op = herd_emit_numerator(
        t->p, herd_numerator_grow((herd_numerator_room){0}, &tables), y, sequences, true);
    op.pieces = CONSTANT(tables.pieces);
    op.steps = CONSTANT(tables.steps);
    op.states = CONSTANT(tables.states);
    op.arcs = CONSTANT(tables.arcs);
    op.into = CONSTANT(tables.into);
    *(herd_numerator_op *)t->p->ops.v[t->p->ops.n - 1].args = op;
    return op;
}

/* A graph in which every other state has an arc into one of two hubs, with one of two pdfs. A GPU
 * shares the smaller hub among some threads, and cannot fit the larger one in a chunk. */
static herd_fst graph_with_hubs(twin *t) {
    enum { STATES = 700 };
    herd_fst fst = random_graph(t->cx, &t->rng, STATES, 2, t->cols);
    herd_arc *arcs = herd_memdup(t->cx, fst.arcs, herd_fst_arcs(&fst) * sizeof *arcs);
    for (int s = 0; s < STATES; s += 2) {
        arcs[fst.first[s]].to = s % 14 == 0;
        arcs[fst.first[s]].label = 1 + s / 2 % HERD_MIN(t->cols, 2);
    }
    fst.arcs = arcs;
    return fst;
}

TWIN_CASE(chain) {
    if (!t->rows || !t->cols)
        return;
    int frames = t->rows % 3 ? 1 + t->rows / 32 : 3, sequences = HERD_MIN(t->rows / frames, 70);
    herd_view y = twin_in(t, frames * sequences, t->cols);
    herd_fst fst = t->layout == TWIN_MIXED
                       ? graph_with_hubs(t)
                       : random_graph(t->cx, &t->rng, t->cols + 2,
                                      t->layout == TWIN_PADDED ? 12 : 30, t->cols);
    herd_den_graph graph = herd_den_graph_new(t->cx, t->p->dev, &fst);
    herd_numerator_op numerator = numerator_of(t, y, sequences, twin_pick(t, 2));
    herd_denominator_op denominator = herd_emit_denominator(t->p, &graph, y, sequences, 0.1F, true);
    herd_view totals = twin_random(t, HERD_F64, 1, HERD_CHAIN_TOTALS, 0, 0);
    HERD_EMIT(t->p, chain_check, totals, numerator.totals, denominator.totals);
    float *weights = HERD_NEW(t->cx, float, y.rows);
    for (int r = 0; r < y.rows; r++)
        weights[r] = (float)twin_pick(t, 3);
    HERD_EMIT(t->p, chain_derivative, twin_out(t, y.rows, y.cols), twin_out(t, y.rows, y.cols), y,
              numerator.posteriors, totals, twin_float(t, 0.5F),
              twin_values(t, HERD_F32, 1, y.rows, weights), denominator.trellis, 0.01F, 0.25F,
              0.02F, RNG_KEY);
    denominator = herd_emit_denominator(t->p, &graph, y, sequences, 0.1F, false);
    HERD_EMIT(t->p, chain_check, twin_random(t, HERD_F64, 1, HERD_CHAIN_TOTALS, 0, 0),
              numerator.totals, denominator.totals);
}
