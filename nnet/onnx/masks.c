/* Operators that work out at which times a node can be computed. IfDefined, Failover and optional
 * taps depend on that, and it depends on the utterance's length. */
#include <stdlib.h>

#include "onnx/exporter.h"

static const char *both(herd_onnx *g, const char *a, const char *b) {
    return a && b && a != b ? HERD_ONNX(g, "And", a, b) : a ? a : b;
}

/* A bound needs no test if all the times that matter keep it. */
static const char *within(herd_exporter *e, herd_onnx_span span, herd_onnx_times times) {
    herd_onnx *g = e->g;
    const herd_onnx_frames *matter = times.matter;
    const char *mask = NULL;
    if (span.first > -HERD_ONNX_UNBOUNDED && (!matter || matter->first + times.offset < span.first))
        mask = HERD_ONNX(g, "GreaterOrEqual", herd_onnx_times_tensor(e, times),
                         herd_onnx_int(g, span.first));
    if (span.last < HERD_ONNX_UNBOUNDED && (!matter || matter->last + times.offset > span.last))
        mask = both(g, mask,
                    HERD_ONNX(g, "LessOrEqual", herd_onnx_times_tensor(e, times),
                              herd_onnx_plus(g, herd_onnx_end(e), span.last)));
    return mask;
}

const char *herd_onnx_counted(herd_exporter *e, const herd_onnx_node *node, herd_onnx_times times) {
    const char *in_period =
        node->period > 1 ? herd_onnx_has_remainder(e, times, node->period, 0) : NULL;
    return both(e->g, in_period, herd_onnx_defined(e, node->input.v, times));
}

/* Statistics need one frame of their window. This counts them, over every time that is in reach. */
static const char *has_frames(herd_exporter *e, const herd_onnx_node *node, herd_onnx_times times) {
    herd_onnx *g = e->g;
    int first = node->taps.v->t, last = node->taps.v[node->taps.n - 1].t;
    times = herd_onnx_rounded(e, times, node->round);
    const char *all = herd_onnx_times_tensor(e, times);
    const char *least = HERD_ONNX(g, "ReduceMin keepdims=0", all);
    const char *spread = HERD_ONNX(g, "Sub", HERD_ONNX(g, "ReduceMax keepdims=0", all), least);
    herd_onnx_rows rows = {.origin = least,
                           .count = herd_onnx_plus(g, spread, last - first + 1),
                           .first = first,
                           .step = 1};
    const char *counted = herd_onnx_counted(e, node, (herd_onnx_times){.rows = rows});
    if (!counted)
        return NULL;
    herd_onnx_value ones = {herd_onnx_cast(g, herd_onnx_mask_frames(g, counted), HERD_ONNX_FLOAT),
                            rows};
    const char *counts = HERD_ONNX(g, "Reshape", herd_onnx_window_sums(e, ones, times, first, last),
                                   HERD_ONNX_INTS(g, -1));
    const char *in_period =
        node->period > 1 ? herd_onnx_has_remainder(e, times, node->period, 0) : NULL;
    return both(g, in_period, HERD_ONNX(g, "Greater", counts, herd_onnx_float(g, 0.5F)));
}

static const char *inputs_defined(herd_exporter *e, const herd_onnx_node *node,
                                  herd_onnx_times times) {
    if (node->period)
        return has_frames(e, node, times);
    const char *mask = NULL;
    HERD_EACH (tap, node->taps)
        if (!tap->optional)
            mask = both(e->g, mask,
                        herd_onnx_defined(e, node->input.v, herd_onnx_shifted(times, tap->t)));
    for (int i = 0; i < node->input.n && !node->taps.n; i++)
        mask = both(e->g, mask, herd_onnx_defined(e, &node->input.v[i], times));
    return mask;
}

/* Many paths lead to one node at one offset, so the answers are kept. */
static const char *node_defined(herd_exporter *e, int number, herd_onnx_times times) {
    times.matter = NULL;
    const char *base = herd_onnx_times_tensor(e, herd_onnx_shifted(times, -times.offset));
    HERD_EACH (known, e->masks)
        if (known->node == number && known->base == base && known->offset == times.offset)
            return known->mask;
    const char *mask = inputs_defined(e, &e->all.nodes.v[number], times);
    *HERD_PUSH(e->cx, e->masks) =
        (herd_onnx_known_mask){.node = number, .base = base, .offset = times.offset, .mask = mask};
    return mask;
}

static const char *switch_defined(herd_exporter *e, const herd_desc *d, herd_onnx_times times) {
    const char *mask = NULL;
    for (int i = 0; i < d->count; i++) {
        const char *own = herd_onnx_defined(e, &d->args[i], times);
        if (own) {
            const char *others =
                HERD_ONNX(e->g, "Not", herd_onnx_has_remainder(e, times, d->count, i));
            mask = both(e->g, mask, HERD_ONNX(e->g, "Or", others, own));
        }
    }
    return mask;
}

const char *herd_onnx_defined(herd_exporter *e, const herd_desc *d, herd_onnx_times times) {
    herd_onnx_span span = herd_onnx_span_of(&e->all, d);
    if (herd_error(e->cx))
        return NULL;
    if (span.exact)
        return within(e, span, times);
    if (d->type == HERD_DESC_NODE)
        return node_defined(e, d->node, times);
    if (d->type == HERD_DESC_SWITCH)
        return switch_defined(e, d, times);
    const char *first = herd_onnx_defined(e, d->args, herd_onnx_forwarded(e, d, times));
    if (d->count == 1)
        return first;
    const char *second = herd_onnx_defined(e, &d->args[1], times);
    if (d->type == HERD_DESC_SUM)
        return both(e->g, first, second);
    return first && second ? HERD_ONNX(e->g, "Or", first, second) : NULL;
}

const char *herd_onnx_mask_frames(herd_onnx *g, const char *mask) {
    return HERD_ONNX(g, "Unsqueeze", mask, HERD_ONNX_INTS(g, 0, 2));
}

const char *herd_onnx_select(herd_onnx *g, const char *mask, const char *x, const char *other) {
    if (!mask)
        return x;
    return HERD_ONNX(g, "Where", herd_onnx_mask_frames(g, mask), x,
                     other ? other : herd_onnx_float(g, 0));
}
