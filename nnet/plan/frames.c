/* Works back from the outputs to the frames that they use, and no others. BatchNorm averages over
 * these frames, so they are exactly Kaldi's. */
#include <limits.h>
#include <stdlib.h>

#include "model/computable.h"
#include "plan/graph.h"

/* A recurrence that strays this far from all frames of the request will never end. */
enum { FARTHEST = 4 * HERD_MAX_SHIFT };

static int ascending(const void *a, const void *b) {
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static void sort_unique(herd_ints *list) {
    int kept = 0;
    if (list->n)
        qsort(list->v, list->n, sizeof *list->v, ascending);
    HERD_EACH (t, *list)
        if (!kept || *t != list->v[kept - 1])
            list->v[kept++] = *t;
    list->n = kept;
}

static const herd_port *port_of(const herd_graph *g, int node) {
    HERD_EACH (port, g->request.ports)
        if (port->node == node)
            return port;
    return NULL;
}

/* Adds the network's context to a message, and the remedy if the examples have less. */
static void add_context(herd_text *text, const herd_graph *g, const herd_port *output) {
    herd_ctx *apart = herd_ctx_new(NULL);
    int left, right, modulus;
    bool known = herd_nnet_context(apart, g->net, &left, &right, &modulus);
    herd_ctx_free(apart);
    const herd_port *input = port_of(g, herd_nnet_find_node(g->net, "input"));
    if (!known || !input || !input->frames)
        return;
    herd_text_printf(text, "; the network's context is %d frames to the left and %d to the right",
                     left, right);
    if (output->times[0] - input->times[0] < left ||
        input->times[input->frames - 1] - output->times[output->frames - 1] < right)
        herd_text_printf(text,
                         ". The chunks are too short for this network: make the examples again, "
                         "with at least --left-context=%d --right-context=%d",
                         left, right);
}

/* Fails with the reason why frame t of an output cannot be computed. */
static void explain_gap(const herd_graph *g, const herd_port *output, int t) {
    herd_text text = herd_text_new(g->cx);
    bool absent = false, no_ivectors = false;
    for (int node = 0; node < g->net->nodes.n; node++) {
        const herd_port *port = port_of(g, node);
        if (g->net->nodes.v[node].type != HERD_NODE_INPUT)
            continue;
        herd_text_printf(&text, "%s'%s' ", text.n ? ", " : "", g->net->nodes.v[node].name);
        if (port && port->frames)
            herd_text_printf(&text, "has frames %d to %d", port->times[0],
                             port->times[port->frames - 1]);
        else
            herd_text_printf(&text, "is missing");
        absent |= !port;
        no_ivectors |= !port && !strcmp(g->net->nodes.v[node].name, "ivector");
    }
    add_context(&text, g, output);
    if (no_ivectors)
        herd_text_printf(&text, ". The network takes i-vectors: make the examples with "
                                "--online-ivectors, or in a recipe --feat.online-ivector-dir");
    herd_fail(g->cx, "too little %s for frame %d of '%s': %s", absent ? "input" : "context", t,
              g->net->nodes.v[output->node].name, text.v);
}

typedef struct {
    int node, t;
} frame;

typedef struct {
    herd_graph *g;
    herd_computable *computable;
    HERD_LIST(frame) pending;
    int64_t earliest, latest;
} tracer;

static void need(tracer *tr, int node, int t) {
    if (t < tr->earliest - FARTHEST || t > tr->latest + FARTHEST)
        herd_fail(tr->g->cx, "node %s lies on a recurrence that no missing input ever ends",
                  tr->g->net->nodes.v[node].name);
    if (!herd_computable_mark(tr->computable, node, t))
        return;
    *HERD_PUSH(tr->g->cx, tr->pending) = (frame){node, t};
    *HERD_PUSH(tr->g->cx, tr->g->vertices[node].times) = t;
}

static void start(tracer *tr) {
    const herd_graph *g = tr->g;
    HERD_EACH (port, g->request.ports)
        for (const int *t = port->times; t < port->times + port->frames; t++) {
            tr->earliest = HERD_MIN(tr->earliest, *t);
            tr->latest = HERD_MAX(tr->latest, *t);
            if (g->net->nodes.v[port->node].type == HERD_NODE_INPUT)
                herd_computable_add_input(tr->computable, port->node, *t);
        }
    HERD_EACH (port, g->request.ports) {
        if (g->net->nodes.v[port->node].type != HERD_NODE_OUTPUT)
            continue;
        for (int i = 0; i < port->frames && !herd_error(g->cx); i++)
            if (herd_descriptor_is_computable(tr->computable, port->node, port->times[i]))
                need(tr, port->node, port->times[i]);
            else
                explain_gap(g, port, port->times[i]);
    }
}

static void trace_frame(tracer *tr, frame f) {
    herd_vertex *v = &tr->g->vertices[f.node];
    herd_ints taps = herd_computable_taps(tr->computable, f.node, f.t);
    HERD_EACH (t, taps) {
        if (v->has_taps)
            *HERD_PUSH(tr->g->cx, v->slots) = *t;
        herd_summands sources = herd_computable_summands(tr->computable, f.node, *t);
        HERD_EACH (source, sources)
            if (source->node >= 0)
                need(tr, source->node, source->t);
    }
}

/* Descriptors list their leaves in much the same order at every t, so the search starts at
 * *hint. */
static herd_edge *edge_for(herd_graph *g, int node, const herd_summand *s, int col, int *hint) {
    herd_vertex *v = &g->vertices[node];
    for (int i = 0; i < v->edges.n; i++) {
        herd_edge *w = &v->edges.v[ *hint = (*hint + 1) % v->edges.n];
        if (w->leaf == s->leaf && w->col == col)
            return w;
    }
    int *reads = HERD_NEW(g->cx, int, v->slots.n);
    memset(reads, -1, v->slots.n * sizeof *reads);
    *HERD_PUSH(g->cx, v->edges) = (herd_edge){.leaf = s->leaf,
                                              .source = s->node,
                                              .reader = node,
                                              .from = s->from,
                                              .col = col,
                                              .dim = s->dim,
                                              .scale = s->scale,
                                              .reads = reads};
    return &v->edges.v[v->edges.n - 1];
}

static void add_edges(tracer *tr, int node) {
    herd_graph *g = tr->g;
    herd_vertex *v = &g->vertices[node];
    int hint = -1, dim = 0;
    HERD_EACH (part, g->net->nodes.v[node].input)
        dim += herd_desc_dim(g->net, part);
    for (int slot = 0; slot < v->slots.n; slot++) {
        int t = v->slots.v[slot];
        herd_ints taps = v->flags & HERD_SPLICED ? herd_computable_taps(tr->computable, node, t)
                                                 : (herd_ints){&t, 1, 1};
        v->width = taps.n * dim;
        for (int tap = 0; tap < taps.n; tap++) {
            herd_summands sources = herd_computable_summands(tr->computable, node, taps.v[tap]);
            HERD_EACH (s, sources) {
                herd_edge *w = edge_for(g, node, s, tap * dim + s->col, &hint);
                herd_ints times = s->node < 0 ? (herd_ints){0} : g->vertices[s->node].times;
                w->reads[slot] = herd_lower_bound(times.v, times.n, s->t);
                w->shift = taps.v[tap] - t;
            }
        }
    }
}

static void list_as_reader(herd_graph *g, herd_edge *w) {
    herd_vertex *source = &g->vertices[w->source];
    int slots = g->vertices[w->reader].slots.n;
    int *ends = HERD_NEW(g->cx, int, source->times.n + 2) + 1;
    w->starts = ends - 1;
    w->slots = HERD_NEW(g->cx, int, slots);
    for (int slot = 0; slot < slots; slot++)
        ends[w->reads[slot] + 1] += w->reads[slot] >= 0;
    for (int f = 0; f < source->times.n; f++)
        ends[f + 1] += ends[f];
    for (int slot = 0; slot < slots; slot++)
        if (w->reads[slot] >= 0)
            w->slots[ends[w->reads[slot]]++] = slot;
    *HERD_PUSH(g->cx, source->readers) = w;
}

static void describe_vertex(herd_vertex *v, const herd_device_component *device_component) {
    const herd_component_type *type = device_component->c->type;
    v->device_component = device_component;
    v->flags = type->math->flags | (type->taps ? HERD_WHOLE : 0);
    v->has_taps = type->taps && !(v->flags & HERD_SPLICED);
}

void herd_graph_trace(herd_graph *g, const herd_device_net *device_net) {
    int count = g->net->nodes.n;
    g->vertices = HERD_NEW(g->cx, herd_vertex, count);
    for (int node = 0; node < count; node++)
        if (g->net->nodes.v[node].type == HERD_NODE_COMPONENT)
            describe_vertex(&g->vertices[node], &device_net->v[g->net->nodes.v[node].component]);

    herd_ctx *scratch = herd_ctx_new(g->cx);
    tracer tr = {.g = g,
                 .computable = herd_computable_new(scratch, g->net),
                 .earliest = INT_MAX,
                 .latest = INT_MIN};
    start(&tr);
    while (tr.pending.n && !herd_error(g->cx))
        trace_frame(&tr, tr.pending.v[--tr.pending.n]);
    for (herd_vertex *v = g->vertices; v < g->vertices + count; v++) {
        sort_unique(&v->times);
        sort_unique(&v->slots);
        if (!v->has_taps)
            v->slots = v->times;
    }
    for (int node = 0; node < count && !herd_error(g->cx); node++) {
        add_edges(&tr, node);
        HERD_EACH (w, g->vertices[node].edges)
            if (w->source >= 0)
                list_as_reader(g, w);
    }
    herd_ctx_free(scratch);
}
