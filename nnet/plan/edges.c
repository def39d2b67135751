/* Turns the edges that reach a node into a mix, the unstored sum of views of ops/view.h. Where
 * frames follow one another an edge is just a pointer; where they do not, it gets a map. */
#include "plan/graph.h"

static void add_constant(herd_program *p, herd_mix *mix, const herd_edge *w, herd_index_map list,
                         int col) {
    for (int i = 0, end = 1; i < list.n; i = end++) {
        while (end < list.n && list.v[end].to == list.v[end - 1].to + 1)
            end++;
        herd_mix_place(p, mix, herd_mix_constant((end - i) * mix->sequences, w->dim, w->scale),
                       list.v[i].to * mix->sequences, col);
    }
}

static herd_mix empty_mix(const herd_graph *g, int frames, int cols) {
    return (herd_mix){.rows = frames * g->request.sequences,
                      .cols = cols,
                      .sequences = g->request.sequences,
                      .count = 0};
}

/* Adds what an edge reads at the slots that `slots` maps the mix's frames to. */
static void add_edge(herd_program *p, const herd_graph *g, herd_mix *mix, const herd_edge *w,
                     herd_index_map slots, bool look_through) {
    herd_index_map list = {0};
    HERD_EACH (pair, slots)
        if (w->reads[pair->from] >= 0)
            *HERD_PUSH(p->cx, list) = (herd_index_pair){pair->to, w->reads[pair->from]};
    const herd_vertex *source = w->source < 0 ? NULL : &g->vertices[w->source];
    const herd_component *c = source && source->recurs ? source->device_component->c : NULL;
    if (!source) {
        add_constant(p, mix, w, list, w->col);
    } else if (!look_through || !c || !c->type->math->scale) {
        herd_mix_add_mapped(p, mix, herd_cols(source->y, w->from, w->dim), list, w->col, w->scale);
    } else { /* Reading the input of a node that only scales it saves an op at every time step. */
        HERD_EACH (inner, source->edges) {
            int first = HERD_MAX(w->from, inner->col);
            herd_edge both = *inner;
            both.from += first - inner->col;
            both.col = w->col + first - w->from;
            both.dim = HERD_MIN(w->from + w->dim, inner->col + inner->dim) - first;
            both.scale *= w->scale * c->type->math->scale(c);
            if (both.dim > 0)
                add_edge(p, g, mix, &both, list, false);
        }
    }
    herd_release(list.v);
}

herd_mix herd_node_input(herd_program *p, const herd_graph *g, int node, herd_range slots, int col,
                         int cols) {
    herd_mix mix = empty_mix(g, slots.count, cols);
    herd_index_map list = {0};
    for (int i = 0; i < slots.count; i++)
        *HERD_PUSH(p->cx, list) = (herd_index_pair){i, slots.first + i};
    HERD_EACH (w, g->vertices[node].edges) {
        herd_edge placed = *w;
        placed.col -= col;
        if (w->col >= col && w->col < col + cols)
            add_edge(p, g, &mix, &placed, list, true);
    }
    herd_release(list.v);
    return mix;
}

static bool has_derivative(const herd_graph *g, int64_t t) {
    return t >= g->request.min_deriv_time && t <= g->request.max_deriv_time;
}

/* The derivative at the reader's end of an edge, if there is one. */
static herd_view derivative_at(const herd_vertex *reader, const herd_edge *w) {
    for (const herd_span *s = reader->spans; s < reader->spans + reader->span_count; s++)
        if (w->col >= s->col && w->col < s->col + s->cols)
            return herd_cols(s->dx, w->col - s->col, w->dim);
    return (herd_view){0};
}

herd_mix herd_node_derivative(herd_program *p, const herd_graph *g, int node, herd_range frames) {
    const herd_vertex *v = &g->vertices[node];
    herd_mix mix = empty_mix(g, frames.count, v->y.cols);
    herd_index_map list = {0};
    HERD_EACH (each, v->readers) {
        const herd_edge *w = *each;
        const herd_vertex *reader = &g->vertices[w->reader];
        herd_view dx = derivative_at(reader, w);
        list.n = 0;
        for (int f = frames.first; dx.v && f < frames.first + frames.count; f++)
            for (int i = w->starts[f]; i < w->starts[f + 1]; i++)
                if (has_derivative(g, v->times.v[f]) &&
                    has_derivative(g, (int64_t)reader->slots.v[w->slots[i]] + w->shift))
                    *HERD_PUSH(p->cx, list) = (herd_index_pair){f - frames.first, w->slots[i]};
        herd_mix_add_mapped(p, &mix, dx, list, w->from, w->scale);
    }
    herd_release(list.v);
    return mix;
}
