/* Bounds the times at which each node can be computed, as model/computable.h finds them for one
 * length. Where a span is not exact, masks.c has the graph work out the rest. */
#include <stdlib.h>

#include "onnx/nodes.h"

static const herd_onnx_span always = {-HERD_ONNX_UNBOUNDED, HERD_ONNX_UNBOUNDED, true};

static bool is_always(herd_onnx_span s) {
    return s.exact && s.first == always.first && s.last == always.last;
}

static int moved(int bound, int by) {
    return abs(bound) >= HERD_ONNX_UNBOUNDED ? bound : bound + by;
}

/* The times t for which one of t + `from` to t + `to` lies in the span. */
static herd_onnx_span reaching(herd_onnx_span s, int from, int to) {
    return (herd_onnx_span){moved(s.first, -to), moved(s.last, -from),
                            (s.exact && from == to) || is_always(s)};
}

static herd_onnx_span both(herd_onnx_span a, herd_onnx_span b) {
    return (herd_onnx_span){HERD_MAX(a.first, b.first), HERD_MIN(a.last, b.last),
                            a.exact && b.exact};
}

static herd_onnx_span hull(herd_onnx_span a, herd_onnx_span b) {
    return (herd_onnx_span){HERD_MIN(a.first, b.first), HERD_MAX(a.last, b.last),
                            a.exact && b.exact && a.first == b.first && a.last == b.last};
}

typedef struct {
    const herd_onnx_nodes *all;
    enum { UNSEEN, OPEN, DONE } * states; /* NULL once every span is known. */
} search;

static herd_onnx_span span_of_node(search *s, int number);

static herd_onnx_span span_of_part(search *s, const herd_desc *d) {
    if (d->type == HERD_DESC_IF_DEFINED || d->type == HERD_DESC_CONST)
        return always;
    if (d->type == HERD_DESC_NODE)
        return span_of_node(s, d->node);
    /* The last argument comes first, because a Failover's may make it needless to follow a loop. */
    herd_onnx_span span = span_of_part(s, &d->args[d->count - 1]);
    switch (d->type) {
    case HERD_DESC_SUM:
        return both(span, span_of_part(s, d->args));
    case HERD_DESC_FAILOVER:
        return is_always(span) ? span : hull(span, span_of_part(s, d->args));
    case HERD_DESC_SWITCH:
        for (int i = 0; i < d->count - 1; i++)
            span = hull(span, span_of_part(s, &d->args[i]));
        return span;
    case HERD_DESC_OFFSET:
        return reaching(span, d->t, d->t);
    case HERD_DESC_ROUND:
        return reaching(span, 1 - d->t, 0);
    case HERD_DESC_REPLACE_T: /* `end` is never negative. */
        return (herd_onnx_span){always.first, always.last,
                                span.exact && span.first <= d->t && d->t <= span.last};
    default:
        return span;
    }
}

static herd_onnx_span span_of_window(const herd_onnx_node *node, herd_onnx_span input) {
    if (node->period) {
        herd_onnx_span span =
            reaching(input, node->taps.v->t + 1 - node->round, node->taps.v[node->taps.n - 1].t);
        span.exact &= node->period == 1;
        return span;
    }
    herd_onnx_span span = always;
    HERD_EACH (tap, node->taps)
        if (!tap->optional)
            span = both(span, reaching(input, tap->t, tap->t));
    return span;
}

static herd_onnx_span span_of_node(search *s, int number) {
    herd_onnx_node *node = &s->all->nodes.v[number];
    if (!s->states || s->states[number] == DONE || node->role != HERD_ONNX_COMPUTED)
        return node->span;
    if (s->states[number] == OPEN) {
        herd_fail(s->all->cx,
                  "node %s lies on a recurrence that neither IfDefined nor a Failover to a "
                  "constant ends, which cannot be exported",
                  node->name);
        return always;
    }
    s->states[number] = OPEN;
    herd_onnx_span span = always;
    HERD_EACH (part, node->input)
        span = both(span, span_of_part(s, part));
    s->states[number] = DONE;
    return node->span = node->taps.n ? span_of_window(node, span) : span;
}

void herd_onnx_find_spans(herd_onnx_nodes *all, herd_onnx_span input) {
    search s = {all, herd_alloc(all->cx, all->nodes.n, sizeof *s.states)};
    HERD_EACH (node, all->nodes)
        node->span = node->role == HERD_ONNX_FEATURES ? input : always;
    HERD_EACH (group, all->groups)
        HERD_EACH (member, group->members)
            span_of_node(&s, *member);
}

herd_onnx_span herd_onnx_span_of(const herd_onnx_nodes *all, const herd_desc *d) {
    return span_of_part(&(search){all, NULL}, d);
}
