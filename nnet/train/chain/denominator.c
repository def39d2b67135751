#include "train/chain/denominator.h"

#include <limits.h>
#include <stdlib.h>

#include "train/chain/den_chunks.h"

enum {
    INITIAL_PROB_STEPS = 100, /* The initial probabilities are the mean over this many frames. */
    MOST_ITEMS = INT_MAX / HERD_MOST_LANES, /* The most items in a tiled row. */
};

typedef struct {
    herd_ctx *cx, *scratch;
    herd_dev *dev;
    const herd_fst *fst;
    int arc_count;
    int *sources;    /* The source state of each of the FST's arcs. */
    double *weights; /* The probability of each arc. */
    herd_den_graph graph;
    herd_den_visit *visits[HERD_DIRECTIONS]; /* By state. */
    herd_den_arc *arcs[HERD_DIRECTIONS];
    herd_den_bundle *bundles;
} builder;

static const void *upload(const builder *b, const void *table, size_t count, size_t size) {
    void *memory = herd_dev_alloc(b->cx, b->dev, HERD_MAX(count, 1) * size);
    if (memory)
        b->dev->copy(b->dev, memory, table, count * size);
    return memory;
}

/* Returns the share of each state's probability that a unit of weight stands for. */
static double *read_arcs(builder *b) {
    const herd_fst *fst = b->fst;
    double *shares = HERD_NEW(b->scratch, double, fst->states);
    for (int s = 0; s < fst->states; s++) {
        double total = exp(-(double)fst->finals[s]);
        for (int i = fst->first[s]; i < fst->first[s + 1]; i++) {
            b->sources[i] = s;
            total += b->weights[i] = exp(-(double)fst->arcs[i].cost);
            b->graph.pdfs = HERD_MAX(b->graph.pdfs, fst->arcs[i].label);
        }
        if (!(total > 0 && total < 100))
            herd_fail(b->cx, "this is no denominator graph: the weights of state %d add up to %g",
                      s, total);
        shares[s] = 1 / total;
    }
    if (b->graph.pdfs > MOST_ITEMS)
        herd_fail(b->cx, "this is no denominator graph: it has the label %d", b->graph.pdfs);
    return shares;
}

static double *initial_probabilities(const builder *b, const double *shares) {
    const herd_fst *fst = b->fst;
    double *mean = HERD_NEW(b->scratch, double, fst->states);
    double *now = HERD_NEW(b->scratch, double, fst->states);
    double *next = HERD_NEW(b->scratch, double, fst->states);
    now[fst->start] = 1;
    for (int step = 0; step < INITIAL_PROB_STEPS; step++) {
        double total = 0;
        for (int s = 0; s < fst->states; s++) {
            double leaving = now[s] * shares[s];
            mean[s] += now[s] / INITIAL_PROB_STEPS;
            for (int i = fst->first[s]; i < fst->first[s + 1]; i++)
                next[fst->arcs[i].to] += leaving * b->weights[i];
        }
        for (int s = 0; s < fst->states; s++)
            total += next[s];
        if (!(total > 0))
            herd_fail(b->cx, "this is no denominator graph: all its paths end within %d frames",
                      step);
        for (int s = 0; s < fst->states; s++) {
            now[s] = next[s] / total;
            next[s] = 0;
        }
    }
    return mean;
}

/* The numbers in `items`, or 0 .. count - 1, in a stable order of their keys, which are below
 * `limit`. starts[k] is then where key k begins. */
static int *sorted_by(const builder *b, const int *items, int count, const int *keys, int limit,
                      int **starts) {
    int *sorted = HERD_NEW(b->scratch, int, count);
    int *at = *starts = HERD_NEW(b->scratch, int, (size_t)limit + 2);
    for (int i = 0; i < count; i++)
        at[keys[i] + 2]++;
    for (int k = 2; k <= limit; k++)
        at[k] += at[k - 1];
    for (int i = 0; i < count; i++) {
        int item = items ? items[i] : i;
        sorted[at[keys[item] + 1]++] = item;
    }
    return sorted;
}

static void make_bundles(builder *b, const double *initial) {
    const herd_fst *fst = b->fst;
    int *pdfs = HERD_NEW(b->scratch, int, b->arc_count), *starts;
    int *targets = HERD_NEW(b->scratch, int, b->arc_count);
    for (int i = 0; i < b->arc_count; i++) {
        pdfs[i] = fst->arcs[i].label - 1;
        targets[i] = fst->arcs[i].to;
    }
    const int *order = sorted_by(b, NULL, b->arc_count, pdfs, b->graph.pdfs, &starts);
    order = sorted_by(b, order, b->arc_count, targets, fst->states, &starts);
    int count = 0;
    for (int s = 0; s < fst->states; s++) {
        int first_bundle = count;
        for (int k = starts[s]; k < starts[s + 1]; k++) {
            int i = order[k];
            count += k == starts[s] || pdfs[i] != pdfs[order[k - 1]];
            herd_den_bundle *bundle = &b->bundles[count - 1];
            bundle->pdf = pdfs[i];
            bundle->end_arc = k + 1;
            bundle->number = count - 1;
            bundle->entry += (float)(b->weights[i] * initial[b->sources[i]]);
            b->arcs[HERD_FORWARD][k] = (herd_den_arc){b->sources[i], (float)b->weights[i]};
            b->arcs[HERD_BACKWARD][i] = (herd_den_arc){count - 1, (float)b->weights[i]};
        }
        b->visits[HERD_FORWARD][s] = (herd_den_visit){.state = s,
                                                      .first_bundle = first_bundle,
                                                      .end_bundle = count,
                                                      .first_arc = starts[s],
                                                      .end_arc = starts[s + 1]};
        b->visits[HERD_BACKWARD][s] = (herd_den_visit){.state = s,
                                                       .first_bundle = first_bundle,
                                                       .end_bundle = count,
                                                       .first_arc = fst->first[s],
                                                       .end_arc = fst->first[s + 1]};
    }
    b->graph.bundle_count = count;
    b->graph.bundles = upload(b, b->bundles, count, sizeof *b->bundles);
}

static void list_members(builder *b) {
    int count = b->graph.bundle_count, *starts;
    int *pdfs = HERD_NEW(b->scratch, int, count), *states = HERD_NEW(b->scratch, int, count);
    for (int s = 0; s < b->graph.states; s++) {
        herd_den_visit visit = b->visits[HERD_FORWARD][s];
        for (int i = visit.first_bundle; i < visit.end_bundle; i++) {
            pdfs[i] = b->bundles[i].pdf;
            states[i] = s;
        }
    }
    const int *order = sorted_by(b, NULL, count, pdfs, b->graph.pdfs, &starts);
    herd_den_member *members = HERD_NEW(b->scratch, herd_den_member, count);
    for (int i = 0; i < count; i++)
        members[i] = (herd_den_member){order[i], states[order[i]]};
    b->graph.first_member = upload(b, starts, (size_t)b->graph.pdfs + 1, sizeof *starts);
    b->graph.members = upload(b, members, count, sizeof *members);
}

/* Orders the visits so that those whose arcs come from the same items go together, by a
 * breadth-first search. It does not follow self-loops, which would join all such groups. */
static herd_den_visit *in_shared_order(const builder *b, int direction) {
    int states = b->graph.states, items = HERD_MAX(states, b->graph.bundle_count), *starts;
    const herd_den_visit *visits = b->visits[direction];
    int *from = HERD_NEW(b->scratch, int, b->arc_count);
    int *reader = HERD_NEW(b->scratch, int, b->arc_count);
    for (int s = 0; s < states; s++)
        for (int i = visits[s].first_arc; i < visits[s].end_arc; i++) {
            int item = b->arcs[direction][i].from;
            bool loops = direction == HERD_FORWARD
                             ? item == s
                             : item >= visits[s].first_bundle && item < visits[s].end_bundle;
            from[i] = loops ? items : item;
            reader[i] = s;
        }
    const int *by_item = sorted_by(b, NULL, b->arc_count, from, items + 1, &starts);
    bool *queued = HERD_NEW(b->scratch, bool, states);
    bool *followed = HERD_NEW(b->scratch, bool, (size_t)items + 1);
    herd_den_visit *order = HERD_NEW(b->scratch, herd_den_visit, states);
    followed[items] = true;
    for (int at = 0, end = 0, seed = 0; at < states; at++) {
        for (; at == end; seed++)
            if (!queued[seed]) {
                queued[seed] = true;
                order[end++] = visits[seed];
            }
        for (int i = order[at].first_arc; i < order[at].end_arc; i++) {
            for (int k = starts[from[i]]; !followed[from[i]] && k < starts[from[i] + 1]; k++)
                if (!queued[reader[by_item[k]]]) {
                    queued[reader[by_item[k]]] = true;
                    order[end++] = visits[reader[by_item[k]]];
                }
            followed[from[i]] = true;
        }
    }
    return order;
}

static void make_pass(builder *b, int direction) {
    herd_den_graph on_host = b->graph;
    herd_den_pass *pass = &on_host.passes[direction];
    on_host.bundles = b->bundles;
    *pass = (herd_den_pass){.visits = in_shared_order(b, direction), .arcs = b->arcs[direction]};
    herd_den_chunks chunks = {0};
    if (b->dev->card != HERD_NO_CARD)
        chunks = herd_den_chunks_of(b->scratch, &on_host, direction);
    b->graph.passes[direction] =
        (herd_den_pass){.visits = upload(b, pass->visits, on_host.states, sizeof *pass->visits),
                        .arcs = upload(b, pass->arcs, b->arc_count, sizeof *pass->arcs),
                        .chunks = chunks.n ? upload(b, chunks.v, chunks.n, sizeof *chunks.v) : NULL,
                        .chunk_count = chunks.n};
}

static void build(builder *b) {
    b->sources = HERD_NEW(b->scratch, int, b->arc_count);
    b->weights = HERD_NEW(b->scratch, double, b->arc_count);
    b->bundles = HERD_NEW(b->scratch, herd_den_bundle, b->arc_count);
    for (int direction = 0; direction < HERD_DIRECTIONS; direction++) {
        b->visits[direction] = HERD_NEW(b->scratch, herd_den_visit, b->graph.states);
        b->arcs[direction] = HERD_NEW(b->scratch, herd_den_arc, b->arc_count);
    }
    const double *initial = initial_probabilities(b, read_arcs(b));
    if (herd_error(b->cx))
        return;
    make_bundles(b, initial);
    list_members(b);
    for (int direction = 0; direction < HERD_DIRECTIONS; direction++)
        make_pass(b, direction);
}

herd_den_graph herd_den_graph_new(herd_ctx *cx, herd_dev *dev, const herd_fst *fst) {
    builder b = {.cx = cx, .dev = dev, .fst = fst, .arc_count = herd_fst_arcs(fst)};
    if (!b.arc_count)
        herd_fail(cx, "this is no denominator graph: it has no arcs");
    if (herd_fst_has_epsilons(fst))
        herd_fail(cx, "this is no denominator graph: it has arcs without a pdf");
    if (HERD_MAX(fst->states, b.arc_count) > MOST_ITEMS)
        herd_fail(cx, "a denominator graph can have at most %d states and arcs", MOST_ITEMS);
    if (herd_error(cx))
        return b.graph;
    b.graph.states = fst->states;
    b.scratch = herd_ctx_new(cx);
    build(&b);
    herd_ctx_free(b.scratch);
    return b.graph;
}

static herd_view tiled(herd_program *p, const herd_den_trellis *trellis, int items) {
    return herd_buffer_new(p, HERD_SCRATCH, HERD_F32,
                           herd_den_tiles(trellis->sequences) * trellis->frames,
                           items * herd_den_lanes(trellis->sequences));
}

herd_denominator_op herd_emit_denominator(herd_program *p, const herd_den_graph *graph, herd_view y,
                                          int sequences, float leak, bool backward) {
    herd_den_trellis trellis = {.graph = *graph, .sequences = sequences};
    trellis.frames = y.rows / sequences;
    if (backward) {
        trellis.arrivals = tiled(p, &trellis, graph->bundle_count);
        trellis.betas = tiled(p, &trellis, graph->states);
        trellis.norms = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, y.rows);
    }
    herd_view totals = herd_buffer_new(p, HERD_SCRATCH, HERD_F64, sequences, HERD_DEN_TOTALS);
    herd_denominator_op op = {.totals = totals,
                              .emissions = tiled(p, &trellis, graph->pdfs),
                              .y = y,
                              .trellis = trellis,
                              .leak = leak};
    herd_emit(p, HERD_OP_denominator, &op);
    return op;
}
