/* Finds the recurrences that ops/defs/lstm_layer.h can do. With x from outside, they are
 *
 *     gates = affine(x, delayed r)         cell = lstm(gates, delayed c, any masks) = [c, m]
 *     projection = affine(m) = [r, p]      truncation = [c, r], which is what is delayed
 *
 * and only the projection is read from outside. */
#include "model/components/lstm_layer.h"
#include "model/components/affine.h"
#include "plan/graph.h"

static bool is_a(const herd_graph *g, int node, const herd_math *math) {
    const herd_device_component *c = node < 0 ? NULL : g->vertices[node].device_component;
    return c && c->c->type->math == math;
}

/* The one edge that fills some columns of a node's input, or NULL. */
static const herd_edge *only_edge(const herd_vertex *v, int col, int dim) {
    const herd_edge *found = NULL;
    HERD_EACH (w, v->edges) {
        if (w->col >= col + dim || w->col + w->dim <= col)
            continue;
        if (found || w->col != col || w->dim != dim || w->scale != 1 || w->source < 0)
            return NULL;
        found = w;
    }
    return found;
}

/* Whether each frame f of the edge's reader takes frame f - lag of a node, from column `from` on,
 * wherever the node has such a frame. */
static bool reads(const herd_graph *g, const herd_edge *w, int node, int from, int lag) {
    if (!w || w->source != node || w->from != from)
        return false;
    for (int f = 0; f < g->vertices[w->reader].times.n; f++)
        if (w->reads[f] != (f >= lag && f - lag < g->vertices[node].times.n ? f - lag : -1))
            return false;
    return true;
}

/* Fills in the nodes, from the types of the group's. */
static bool find_nodes(const herd_graph *g, const herd_group *group, herd_lstm_layer *layer) {
    layer->gates = layer->cell = layer->projection = layer->truncation = -1;
    HERD_EACH (node, group->nodes) {
        if (is_a(g, *node, &herd_lstm_math))
            layer->cell = *node;
        else if (is_a(g, *node, &herd_truncation_math))
            layer->truncation = *node;
        else if (is_a(g, *node, &herd_affine_math))
            *(g->vertices[*node].span_count > 1 ? &layer->gates : &layer->projection) = *node;
    }
    return group->nodes.n == 4 && layer->gates >= 0 && layer->cell >= 0 && layer->projection >= 0 &&
           layer->truncation >= 0;
}

/* The delay in frames, which is negative backwards in time. It is 0 if the edges are not a
 * layer's. */
static int delay_of(const herd_graph *g, const herd_lstm_layer *layer) {
    const herd_vertex *gates = &g->vertices[layer->gates], *cell = &g->vertices[layer->cell];
    const herd_vertex *projection = &g->vertices[layer->projection];
    const herd_vertex *truncation = &g->vertices[layer->truncation];
    const herd_span *span = &gates->spans[gates->span_count - 1];
    const herd_edge *recurring = only_edge(gates, span->col, span->cols);
    int cells = cell->y.cols / 2, frames = cell->times.n, lag = frames - truncation->times.n;
    if (!recurring || lag <= 0 || gates->times.n != frames || projection->times.n != frames ||
        gates->y.cols != HERD_GATE_C * cells || projection->width != cells ||
        truncation->width != cells + span->cols || gates->readers.n != 1 || cell->readers.n != 2 ||
        truncation->readers.n != 2)
        return 0;
    int delay = recurring->reads[0] < 0 ? lag : -lag;
    int skipped = HERD_MAX(-delay, 0), late = HERD_MAX(delay, 0);
    bool fits =
        !memcmp(gates->times.v, cell->times.v, frames * sizeof(int)) &&
        !memcmp(projection->times.v, cell->times.v, frames * sizeof(int)) &&
        !memcmp(truncation->times.v, cell->times.v + skipped, (frames - lag) * sizeof(int)) &&
        reads(g, recurring, layer->truncation, cells, late) &&
        reads(g, only_edge(cell, 0, gates->y.cols), layer->gates, 0, 0) &&
        reads(g, only_edge(cell, gates->y.cols, cells), layer->truncation, 0, late) &&
        reads(g, only_edge(projection, 0, cells), layer->cell, cells, 0) &&
        reads(g, only_edge(truncation, 0, cells), layer->cell, 0, -skipped) &&
        reads(g, only_edge(truncation, cells, span->cols), layer->projection, 0, -skipped);
    return fits ? delay : 0;
}

/* Whether the cell has no masks, or has them frame by frame from a node that has no input. */
static bool has_plain_masks(const herd_program *p, const herd_graph *g, const herd_vertex *cell) {
    int col = HERD_GATES * (cell->y.cols / 2);
    if (cell->width == col)
        return true;
    const herd_edge *w = only_edge(cell, col, cell->width - col);
    const herd_vertex *masks = w ? &g->vertices[w->source] : NULL;
    return masks && !masks->edges.n && reads(g, w, w->source, 0, -w->reads[0]) &&
           w->reads[0] >= 0 && w->reads[cell->times.n - 1] >= 0 &&
           herd_is_aligned(masks->y, herd_dev_type(p->dev));
}

static bool is_shared(const herd_graph *g, const herd_vertex *v) {
    for (const herd_vertex *other = g->vertices; other < g->vertices + g->net->nodes.n; other++)
        if (other != v && other->times.n && other->device_component == v->device_component)
            return true;
    return false;
}

herd_lstm_layer *herd_find_lstm_layer(herd_program *p, const herd_graph *g,
                                      const herd_group *group) {
    herd_lstm_layer layer = {0};
    if (g->request.unfused || !find_nodes(g, group, &layer))
        return NULL;
    const herd_vertex *gates = &g->vertices[layer.gates], *cell = &g->vertices[layer.cell];
    const herd_span *span = &gates->spans[gates->span_count - 1];
    const herd_component *truncation = g->vertices[layer.truncation].device_component->c;
    int delay = delay_of(g, &layer), cells = cell->y.cols / 2;
    bool has_32_bit_indexes = (int64_t)cell->y.rows * cell->width <= UINT32_MAX;
    if (!delay || !has_32_bit_indexes || !has_plain_masks(p, g, cell) || is_shared(g, cell) ||
        (p->dev->fits_lstm_layer && !p->dev->fits_lstm_layer(p->dev, cells, span->cols)))
        return NULL;
    layer.recurrence = (herd_lstm_recurrence){
        .recurrent = herd_rows(herd_affine_weights(gates->device_component), span->col, span->cols),
        .projection = herd_rows(herd_affine_weights(g->vertices[layer.projection].device_component),
                                0, cells),
        .delay = delay * g->request.sequences,
        .scale = truncation->type->math->scale(truncation)};
    return herd_memdup(g->cx, &layer, sizeof layer);
}
