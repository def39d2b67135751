#include "model/prune.h"

typedef struct {
    bool *used;
    int *pending, count;
} search;

static void mark_used(search *s, int node) {
    if (!s->used[node])
        s->pending[s->count++] = node;
    s->used[node] = true;
}

static void mark_leaf_used(herd_desc *leaf, void *s) {
    mark_used(s, leaf->node);
}

bool *herd_nnet_used_nodes(herd_ctx *cx, const herd_nnet *net) {
    search s = {HERD_NEW(cx, bool, net->nodes.n), HERD_NEW(cx, int, net->nodes.n), 0};
    for (int i = 0; i < net->nodes.n; i++)
        if (net->nodes.v[i].type == HERD_NODE_OUTPUT)
            mark_used(&s, i);
    while (s.count) {
        const herd_node *node = &net->nodes.v[s.pending[--s.count]];
        herd_descriptor_visit(node->input, mark_leaf_used, &s);
        if (node->type == HERD_NODE_DIM_RANGE)
            mark_used(&s, node->source);
    }
    herd_release(s.pending);
    return s.used;
}

bool *herd_nnet_used_components(herd_ctx *cx, const herd_nnet *net) {
    bool *used = HERD_NEW(cx, bool, net->components.n);
    HERD_EACH (node, net->nodes)
        if (node->type == HERD_NODE_COMPONENT)
            used[node->component] = true;
    return used;
}

static void renumber_leaf(herd_desc *leaf, void *numbers) {
    leaf->node = ((const int *)numbers)[leaf->node];
}

void herd_nnet_renumber(herd_nnet *net, int *numbers) {
    HERD_EACH (node, net->nodes) {
        herd_descriptor_visit(node->input, renumber_leaf, numbers);
        if (node->type == HERD_NODE_DIM_RANGE)
            node->source = numbers[node->source];
    }
}

int herd_nnet_keep_nodes(herd_nnet *net, const bool *keep) {
    int before = net->nodes.n, *numbers = HERD_NEW(net->cx, int, before);
    net->nodes.n = 0;
    for (int i = 0; i < before; i++)
        if (keep[i]) {
            numbers[i] = net->nodes.n++;
            net->nodes.v[numbers[i]] = net->nodes.v[i];
        }
    herd_nnet_renumber(net, numbers);
    herd_release(numbers);
    herd_nnet_validate(net);
    return before - net->nodes.n;
}

int herd_nnet_prune_nodes(herd_nnet *net, bool inputs_too) {
    bool *keep = herd_nnet_used_nodes(net->cx, net);
    for (int i = 0; i < net->nodes.n && !inputs_too; i++)
        keep[i] |= net->nodes.v[i].type == HERD_NODE_INPUT;
    int removed = herd_nnet_keep_nodes(net, keep);
    herd_release(keep);
    return removed;
}

int herd_nnet_prune_components(herd_nnet *net) {
    bool *keep = herd_nnet_used_components(net->cx, net);
    int before = net->components.n, *numbers = HERD_NEW(net->cx, int, before);
    net->components.n = 0;
    for (int i = 0; i < before; i++)
        if (keep[i]) {
            numbers[i] = net->components.n++;
            net->components.v[numbers[i]] = net->components.v[i];
        }
    HERD_EACH (node, net->nodes)
        if (node->type == HERD_NODE_COMPONENT)
            node->component = numbers[node->component];
    herd_release(numbers);
    herd_release(keep);
    return before - net->components.n;
}
