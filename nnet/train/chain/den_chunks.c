#include "train/chain/den_chunks.h"

/* A visit with more arcs is heavy. */
enum { LIGHT_ARCS = 40 };

/* Where each item lies in the newest chunk, if it is there. */
typedef struct {
    const herd_den_graph *graph;
    const herd_den_arc *arcs;
    int direction;
    int *line_of_pdf, *line_of_source;
    herd_den_chunk chunk;
    int bundles, arc_count, first_source; /* How much of the chunk is taken. */
} cutter;

static int arcs_of(herd_den_visit visit) {
    return visit.end_arc - visit.first_arc;
}

static void start_chunk(cutter *c) {
    c->chunk = (herd_den_chunk){0};
    for (int line = 0; line < HERD_CHUNK_LINES; line++)
        c->chunk.items[line] = -1;
    c->bundles = c->arc_count = 0;
    c->first_source = HERD_CHUNK_LINES;
}

static bool has_pdf(const cutter *c, int pdf) {
    int line = c->line_of_pdf[pdf];
    return line < c->chunk.emissions && c->chunk.items[line] == pdf;
}

static bool has_source(const cutter *c, int source) {
    int line = c->line_of_source[source];
    return line >= c->first_source && c->chunk.items[line] == source;
}

static bool fits(const cutter *c, herd_den_visit visit) {
    int lines = 0;
    for (int b = visit.first_bundle; b < visit.end_bundle; b++)
        lines += !has_pdf(c, c->graph->bundles[b].pdf);
    for (int i = visit.first_arc; i < visit.end_arc; i++)
        lines += !has_source(c, c->arcs[i].from);
    return c->chunk.count < HERD_CHUNK_VISITS && c->chunk.emissions + lines <= c->first_source &&
           c->bundles + visit.end_bundle - visit.first_bundle <= HERD_CHUNK_BUNDLES &&
           c->arc_count + arcs_of(visit) <= HERD_CHUNK_ARCS;
}

static void add_arcs(cutter *c, int first, int end) {
    for (int i = first; i < end; i++) {
        herd_den_arc arc = c->arcs[i];
        if (!has_source(c, arc.from)) {
            c->line_of_source[arc.from] = --c->first_source;
            c->chunk.items[c->first_source] = arc.from;
        }
        c->chunk.arcs[c->arc_count++] = (herd_den_arc){c->line_of_source[arc.from], arc.weight};
    }
}

static int first_arc_of(const cutter *c, int bundle) {
    return bundle ? c->graph->bundles[bundle - 1].end_arc : 0;
}

static int size_of(const cutter *c, int bundle) {
    return c->graph->bundles[bundle].end_arc - first_arc_of(c, bundle);
}

static void add_bundle(cutter *c, int number) {
    herd_den_bundle bundle = c->graph->bundles[number];
    if (!has_pdf(c, bundle.pdf)) {
        c->line_of_pdf[bundle.pdf] = c->chunk.emissions;
        c->chunk.items[c->chunk.emissions++] = bundle.pdf;
    }
    if (c->direction == HERD_FORWARD)
        add_arcs(c, first_arc_of(c, number), bundle.end_arc);
    bundle.pdf = c->line_of_pdf[bundle.pdf];
    bundle.end_arc = c->arc_count;
    c->chunk.bundles[c->bundles++] = bundle;
}

/* Visits go in falling order of their arcs, each with its largest bundle first, so that the threads
 * of a warp have loops of like lengths. */
static void add_visit(cutter *c, herd_den_visit visit) {
    herd_den_visit own = {
        .state = visit.state, .first_bundle = c->bundles, .first_arc = c->arc_count};
    int largest = visit.first_bundle;
    for (int b = visit.first_bundle; b < visit.end_bundle; b++)
        largest = size_of(c, b) > size_of(c, largest) ? b : largest;
    for (int b = visit.first_bundle; b < visit.end_bundle; b++)
        add_bundle(c, b == visit.first_bundle ? largest : b - (b <= largest));
    if (c->direction == HERD_BACKWARD)
        add_arcs(c, visit.first_arc, visit.end_arc);
    own.end_bundle = c->bundles;
    own.end_arc = c->arc_count;
    int at = c->chunk.count++;
    for (; at > 0 && arcs_of(c->chunk.visits[at - 1]) < arcs_of(own); at--)
        c->chunk.visits[at] = c->chunk.visits[at - 1];
    c->chunk.visits[at] = own;
    c->chunk.heavy += arcs_of(own) > LIGHT_ARCS;
}

herd_den_chunks herd_den_chunks_of(herd_ctx *cx, const herd_den_graph *graph, int direction) {
    const herd_den_pass *pass = &graph->passes[direction];
    cutter c = {.graph = graph,
                .arcs = pass->arcs,
                .direction = direction,
                .line_of_pdf = HERD_NEW(cx, int, graph->pdfs),
                .line_of_source = HERD_NEW(cx, int, HERD_MAX(graph->states, graph->bundle_count))};
    herd_den_chunks chunks = {0};
    start_chunk(&c);
    for (const herd_den_visit *visit = pass->visits; visit < pass->visits + graph->states;
         visit++) {
        if (c.chunk.count && !fits(&c, *visit)) {
            *HERD_PUSH(cx, chunks) = c.chunk;
            start_chunk(&c);
        }
        if (fits(&c, *visit)) {
            add_visit(&c, *visit);
        } else {
            herd_den_chunk *oversized = HERD_PUSH(cx, chunks);
            *oversized = c.chunk;
            oversized->visits[0] = *visit;
        }
    }
    if (c.chunk.count)
        *HERD_PUSH(cx, chunks) = c.chunk;
    return chunks;
}
