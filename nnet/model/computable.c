/* The search for computable frames has three answers: no, unknown and yes. A recurrence can lead
 * back in time for ever before a missing input ends it, so the search stops at a depth with
 * "unknown", and goes deeper only if that matters. */
#include "model/computable.h"

#include <stdlib.h>

#include "base/log.h"

enum { MOST_DEPTH = 8192, MOST_CELLS = 1 << 25, LATEST_TIME = 1 << 30 };

/* In this order, "and" is the least of two answers and "or" the greatest. */
typedef enum { NO, UNKNOWN, YES } answer;

/* What is known of one frame of one node. */
typedef struct {
    int node, t;
    int depth; /* The depth of the search that left the answer unknown. */
    uint8_t answer;
    bool used, marked;
} cell;

struct herd_computable {
    herd_ctx *cx;
    const herd_nnet *net;
    cell *cells;
    size_t count, capacity;
    herd_ints taps;
    herd_summands summands;
};

herd_computable *herd_computable_new(herd_ctx *cx, const herd_nnet *net) {
    herd_computable *r = HERD_NEW(cx, herd_computable, 1);
    *r = (herd_computable){.cx = cx, .net = net, .capacity = 1024};
    r->cells = HERD_NEW(cx, cell, r->capacity);
    return r;
}

static cell *probe(const herd_computable *r, int node, int t) {
    uint64_t key = (uint64_t)node << 32 | (uint32_t)t;
    for (size_t i = key * 0x9e3779b97f4a7c15U >> 32;; i++) {
        cell *c = &r->cells[i & (r->capacity - 1)];
        if (!c->used || (c->node == node && c->t == t))
            return c;
    }
}

/* Returns the cell of a frame, adding it if need be. It is valid until the next call. */
static cell *find(herd_computable *r, int node, int t) {
    if (2 * r->count >= r->capacity) {
        cell *old = r->cells, *end = old + r->capacity;
        r->cells = HERD_NEW(r->cx, cell, r->capacity *= 2);
        for (const cell *c = old; c < end; c++)
            if (c->used)
                *probe(r, c->node, c->t) = *c;
        herd_release(old);
    }
    cell *c = probe(r, node, t);
    if (!c->used) {
        *c = (cell){.node = node, .t = t, .answer = UNKNOWN, .used = true};
        if (++r->count == MOST_CELLS)
            herd_fail(r->cx, "the network's nodes need more than %d frames in all", MOST_CELLS);
    }
    return c;
}

void herd_computable_add_input(herd_computable *r, int node, int t) {
    find(r, node, t)->answer = YES;
}

bool herd_computable_mark(herd_computable *r, int node, int t) {
    cell *c = find(r, node, t);
    bool first = !c->marked;
    c->marked = true;
    return first;
}

static int64_t modulo(int64_t t, int period) {
    return (t % period + period) % period;
}

/* Follows a forwarding descriptor to its node, and moves *time to the frame that is read there. */
static const herd_desc *follow(herd_computable *r, const herd_desc *d, int *time) {
    int64_t t = *time;
    for (; d->type != HERD_DESC_NODE;
         d = &d->args[d->type == HERD_DESC_SWITCH ? modulo(t, d->count) : 0]) {
        if (d->x)
            herd_fail(r->cx, "a descriptor uses the x index. " HERD_NO_X_INDEX);
        if (d->type == HERD_DESC_OFFSET)
            t += d->t;
        else if (d->type == HERD_DESC_ROUND)
            t -= modulo(t, d->t);
        else if (d->type == HERD_DESC_REPLACE_T)
            t = d->t;
    }
    if (llabs(t) > LATEST_TIME)
        herd_fail(r->cx, "a descriptor reads frame %lld, which is out of range", (long long)t);
    *time = (int)(t % (LATEST_TIME + 1));
    return d;
}

static answer search_node(herd_computable *r, int number, int t, int depth);

static answer search_part(herd_computable *r, const herd_desc *d, int t, int depth) {
    if (d->type == HERD_DESC_IF_DEFINED || d->type == HERD_DESC_CONST)
        return YES;
    if (d->type != HERD_DESC_SUM && d->type != HERD_DESC_FAILOVER) {
        d = follow(r, d, &t);
        return search_node(r, d->node, t, depth);
    }
    answer decisive = d->type == HERD_DESC_SUM ? NO : YES;
    answer second = search_part(r, &d->args[1], t, depth - 1);
    answer first = second == decisive ? second : search_part(r, &d->args[0], t, depth - 1);
    return decisive == NO ? HERD_MIN(first, second) : HERD_MAX(first, second);
}

static answer search_input(herd_computable *r, const herd_node *node, int t, int depth) {
    answer all = YES;
    for (int i = 0; i < node->input.n && all != NO; i++) {
        answer part = search_part(r, &node->input.v[i], t, depth);
        all = HERD_MIN(all, part);
    }
    return all;
}

/* Lists the taps of frame t, and returns their number. The caller releases *taps. */
static int list_taps(herd_computable *r, const herd_component *c, int t, herd_tap **taps) {
    int count = c->type->taps(c, t, NULL, 0);
    *taps = HERD_NEW(r->cx, herd_tap, HERD_MAX(count, 1));
    return c->type->taps(c, t, *taps, count);
}

static const herd_component *with_taps(const herd_computable *r, const herd_node *node) {
    const herd_component *c =
        node->type == HERD_NODE_COMPONENT ? r->net->components.v[node->component] : NULL;
    return c && c->type->taps ? c : NULL;
}

/* A frame needs all of its required taps, and at least one tap if it has any. */
static answer search_taps(herd_computable *r, const herd_node *node, int t, int depth) {
    herd_tap *taps;
    int count = list_taps(r, with_taps(r, node), t, &taps);
    answer all = YES, any = count == 0 ? YES : NO;
    for (int i = 0; i < count && all != NO; i++) {
        if (taps[i].optional && any == YES)
            continue;
        answer one = search_input(r, node, taps[i].t, depth - 1);
        any = HERD_MAX(any, one);
        all = taps[i].optional ? all : HERD_MIN(all, one);
    }
    herd_release(taps);
    return HERD_MIN(all, any);
}

static answer search_node(herd_computable *r, int number, int t, int depth) {
    const herd_node *node = &r->net->nodes.v[number];
    if (herd_error(r->cx))
        return NO;
    if (node->type == HERD_NODE_DIM_RANGE)
        return search_node(r, node->source, t, depth);
    cell *c = find(r, number, t);
    if (node->type == HERD_NODE_INPUT)
        return c->answer == YES ? YES : NO;
    if (c->answer != UNKNOWN || depth <= c->depth)
        return c->answer;
    c->depth = depth;
    answer found = (with_taps(r, node) ? search_taps : search_input)(r, node, t, depth - 1);
    find(r, number, t)->answer = found;
    return found;
}

static bool is_defined(herd_computable *r, int node, const herd_desc *d, int t) {
    for (int depth = 64; depth <= MOST_DEPTH; depth *= 2) {
        answer found = search_part(r, d, t, depth);
        if (found != UNKNOWN)
            return found == YES && !herd_error(r->cx);
    }
    herd_fail(r->cx, "node %s lies on a loop that never ends, or more than %d nodes from an input",
              r->net->nodes.v[node].name, MOST_DEPTH);
    return false;
}

bool herd_node_is_computable(herd_computable *r, int node, int t) {
    return is_defined(r, node, &(herd_desc){.type = HERD_DESC_NODE, .node = node}, t);
}

bool herd_descriptor_is_computable(herd_computable *r, int node, int t) {
    HERD_EACH (part, r->net->nodes.v[node].input)
        if (!is_defined(r, node, part, t))
            return false;
    return true;
}

herd_ints herd_computable_taps(herd_computable *r, int node, int t) {
    const herd_component *c = with_taps(r, &r->net->nodes.v[node]);
    r->taps.n = 0;
    if (!c) {
        *HERD_PUSH(r->cx, r->taps) = t;
        return r->taps;
    }
    herd_tap *taps;
    for (int i = 0, count = list_taps(r, c, t, &taps); i < count; i++)
        if (!taps[i].optional || herd_descriptor_is_computable(r, node, taps[i].t))
            *HERD_PUSH(r->cx, r->taps) = taps[i].t;
    herd_release(taps);
    return r->taps;
}

static void list_part(herd_computable *r, int node, const herd_desc *d, int t, int col) {
    if (d->type == HERD_DESC_SUM) {
        list_part(r, node, &d->args[0], t, col);
        list_part(r, node, &d->args[1], t, col);
    } else if (d->type == HERD_DESC_FAILOVER || d->type == HERD_DESC_IF_DEFINED) {
        bool first = is_defined(r, node, &d->args[0], t);
        if (first || d->type == HERD_DESC_FAILOVER)
            list_part(r, node, &d->args[!first], t, col);
    } else if (d->type == HERD_DESC_CONST) {
        *HERD_PUSH(r->cx, r->summands) = (herd_summand){
            .leaf = d, .node = -1, .t = 0, .col = col, .dim = d->dim, .scale = d->value};
    } else {
        d = follow(r, d, &t);
        const herd_node *read = &r->net->nodes.v[d->node];
        bool range = read->type == HERD_NODE_DIM_RANGE;
        *HERD_PUSH(r->cx, r->summands) = (herd_summand){.leaf = d,
                                                        .node = range ? read->source : d->node,
                                                        .t = t,
                                                        .from = range ? read->offset : 0,
                                                        .col = col,
                                                        .dim = read->dim,
                                                        .scale = d->value};
    }
}

herd_summands herd_computable_summands(herd_computable *r, int node, int t) {
    int col = 0;
    r->summands.n = 0;
    HERD_EACH (part, r->net->nodes.v[node].input) {
        list_part(r, node, part, t, col);
        col += herd_desc_dim(r->net, part);
    }
    return r->summands;
}
