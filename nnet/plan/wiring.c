/* Turns wires into mixes. Where frames follow one another a wire is just a pointer; where they do
 * not, it gets a map. */
#include "plan/graph.h"

/* Frame `to` of a mix reads frame `from` of a term's source. */
typedef struct {
    int to, from;
} pair;
typedef HERD_LIST(pair) pairs;

static bool is_run(pairs list) {
    for (int i = 1; i < list.n; i++)
        if (list.v[i].to != list.v[0].to + i || list.v[i].from != list.v[0].from + i)
            return false;
    return true;
}

static const int *map_of(herd_program *p, pairs list, int frames, int lowest) {
    int *map = HERD_NEW(p->cx, int, frames + 1 + list.n);
    for (int f = 0, i = 0; f <= frames; f++) {
        while (i < list.n && list.v[i].to < list.v[0].to + f)
            i++;
        map[f] = frames + 1 + i;
    }
    for (int i = 0; i < list.n; i++)
        map[frames + 1 + i] = list.v[i].from - lowest;
    herd_view table = herd_table(p, map, frames + 1 + list.n);
    herd_release(map);
    return table.v;
}

/* The pairs are in the order of `to`. */
static void add_term(herd_program *p, herd_mix *mix, herd_view src, pairs list, int col,
                     float scale) {
    if (!list.n)
        return;
    int n = mix->sequences, frames = list.v[list.n - 1].to - list.v[0].to + 1;
    int lowest = list.v[0].from, highest = lowest;
    HERD_EACH (each, list) {
        lowest = HERD_MIN(lowest, each->from);
        highest = HERD_MAX(highest, each->from);
    }
    herd_mix_add(p, mix,
                 (herd_term){herd_rows(src, lowest * n, (highest - lowest + 1) * n),
                             is_run(list) ? NULL : map_of(p, list, frames, lowest),
                             list.v[0].to * n, frames * n, col, scale});
}

static void add_constant(herd_program *p, herd_mix *mix, const herd_wire *w, pairs list, int col) {
    for (int i = 0, end = 1; i < list.n; i = end++) {
        while (end < list.n && list.v[end].to == list.v[end - 1].to + 1)
            end++;
        herd_mix_place(p, mix, herd_mix_constant((end - i) * mix->sequences, w->dim, w->scale),
                       list.v[i].to * mix->sequences, col);
    }
}

static herd_mix empty_mix(const herd_graph *g, int frames, int cols) {
    return (herd_mix){frames * g->request.sequences, cols, g->request.sequences, .count = 0};
}

herd_mix herd_wired_input(herd_program *p, const herd_graph *g, int node, herd_range slots, int col,
                          int cols) {
    herd_mix mix = empty_mix(g, slots.count, cols);
    pairs list = {0};
    HERD_EACH (w, g->vertices[node].wires) {
        if (w->col < col || w->col >= col + cols)
            continue;
        list.n = 0;
        for (int i = 0; i < slots.count; i++)
            if (w->reads[slots.first + i] >= 0)
                *HERD_PUSH(p->cx, list) = (pair){i, w->reads[slots.first + i]};
        if (w->source < 0)
            add_constant(p, &mix, w, list, w->col - col);
        else
            add_term(p, &mix, herd_cols(g->vertices[w->source].y, w->from, w->dim), list,
                     w->col - col, w->scale);
    }
    herd_release(list.v);
    return mix;
}

static bool has_derivative(const herd_graph *g, int64_t t) {
    return t >= g->request.min_deriv_time && t <= g->request.max_deriv_time;
}

/* The derivative at the reader's end of a wire, if there is one. */
static herd_view derivative_at(const herd_vertex *reader, const herd_wire *w) {
    for (const herd_span *s = reader->spans; s < reader->spans + reader->span_count; s++)
        if (w->col >= s->col && w->col < s->col + s->cols)
            return herd_cols(s->dx, w->col - s->col, w->dim);
    return (herd_view){0};
}

herd_mix herd_wired_derivative(herd_program *p, const herd_graph *g, int node, herd_range frames) {
    const herd_vertex *v = &g->vertices[node];
    herd_mix mix = empty_mix(g, frames.count, v->y.cols);
    pairs list = {0};
    HERD_EACH (each, v->readers) {
        const herd_wire *w = *each;
        const herd_vertex *reader = &g->vertices[w->reader];
        herd_view dx = derivative_at(reader, w);
        list.n = 0;
        for (int f = frames.first; dx.v && f < frames.first + frames.count; f++)
            for (int i = w->starts[f]; i < w->starts[f + 1]; i++)
                if (has_derivative(g, v->times.v[f]) &&
                    has_derivative(g, (int64_t)reader->slots.v[w->slots[i]] + w->shift))
                    *HERD_PUSH(p->cx, list) = (pair){f - frames.first, w->slots[i]};
        add_term(p, &mix, dx, list, w->from, w->scale);
    }
    herd_release(list.v);
    return mix;
}
