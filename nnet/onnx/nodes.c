/* Simplifies a network's nodes for export, and orders them in groups. */
#include "onnx/nodes.h"

#include "base/log.h"
#include "model/components/affine.h"
#include "onnx/fields.h"

static herd_descriptor one_part(herd_ctx *cx, herd_desc part) {
    return (herd_descriptor){herd_memdup(cx, &part, sizeof part), 1, 1};
}

static herd_descriptor whole_node(herd_ctx *cx, int node) {
    return one_part(cx, (herd_desc){.type = HERD_DESC_NODE, .node = node, .value = 1});
}

int herd_onnx_plain_read(const herd_desc *d, int *offset) {
    *offset = d->type == HERD_DESC_OFFSET ? d->t : 0;
    d = d->type == HERD_DESC_OFFSET ? d->args : d;
    return d->type == HERD_DESC_NODE ? d->node : -1;
}

/* A Tdnn is an affine function of its input at each offset, appended. */
static void splice_taps(herd_ctx *cx, herd_onnx_node *node) {
    herd_descriptor spliced = {0};
    HERD_EACH (tap, node->taps) {
        herd_descriptor parts = herd_descriptor_copy(cx, node->input);
        herd_descriptor_shift(cx, parts, tap->t, 0);
        HERD_EACH (part, parts)
            *HERD_PUSH(cx, spliced) = *part;
    }
    node->input = spliced;
    node->taps.n = 0;
}

/* Gives the descriptor a node of its own, unless it is a plain node already. */
static void separate_input(herd_onnx_nodes *all, int number) {
    herd_onnx_node node = all->nodes.v[number];
    if (node.input.n == 1 && node.input.v->type == HERD_DESC_NODE && node.input.v->value == 1)
        return;
    all->nodes.v[number].input = whole_node(all->cx, all->nodes.n);
    *HERD_PUSH(all->cx, all->nodes) =
        (herd_onnx_node){.name = herd_format(all->cx, "%s_input", node.name),
                         .dim = node.c->input_dim,
                         .role = HERD_ONNX_COMPUTED,
                         .input = node.input};
}

static void list_taps(herd_onnx_nodes *all, int number) {
    herd_onnx_node *node = &all->nodes.v[number];
    const herd_component *c = node->c;
    node->taps.n = c->type->taps(c, 0, NULL, 0);
    node->taps.v = HERD_NEW(all->cx, herd_tap, node->taps.n);
    c->type->taps(c, 0, node->taps.v, node->taps.n);
    bool extracts = c->type == &herd_type_StatisticsExtraction;
    node->round = extracts ? HERD_ONNX_FIELD(int, c, "<OutputPeriod>") : 1;
    if (extracts || c->type == &herd_type_StatisticsPooling)
        node->period = HERD_ONNX_FIELD(int, c, "<InputPeriod>");
    if (!node->taps.n) /* It reads nothing, so it is given an input that always exists. */
        node->input = one_part(all->cx, (herd_desc){.type = HERD_DESC_CONST, .dim = 1});
    else if (c->type == &herd_type_Tdnn)
        splice_taps(all->cx, node);
    else
        separate_input(all, number);
}

static herd_onnx_node convert(herd_ctx *cx, const herd_nnet *net, const herd_node *from) {
    herd_onnx_node node = {
        .name = from->name, .dim = from->dim, .role = HERD_ONNX_COMPUTED, .input = from->input};
    if (from->type == HERD_NODE_INPUT)
        node.role = strcmp(from->name, "ivector") ? HERD_ONNX_FEATURES : HERD_ONNX_IVECTOR;
    if (from->type == HERD_NODE_COMPONENT)
        node.c = net->components.v[from->component];
    if (from->type == HERD_NODE_DIM_RANGE) {
        node.input = whole_node(cx, from->source);
        node.column = from->offset;
    }
    return node;
}

/* Tarjan's search for strongly connected components, which finds producers first. */
typedef struct {
    herd_onnx_nodes *all;
    int *order, *lowest; /* The order counts from 1, and is 0 for a node that has not been seen. */
    herd_ints stack;
    int seen, at;
} search;

static void find_group(search *s, int node);

static void follow_leaf(herd_desc *leaf, void *arg) {
    search *s = arg;
    int reader = s->at;
    if (!s->order[leaf->node])
        find_group(s, leaf->node);
    if (s->all->nodes.v[leaf->node].group < 0)
        s->lowest[reader] = HERD_MIN(s->lowest[reader], s->lowest[leaf->node]);
    s->at = reader;
}

static void find_group(search *s, int node) {
    herd_onnx_nodes *all = s->all;
    s->order[node] = s->lowest[node] = ++s->seen;
    *HERD_PUSH(all->cx, s->stack) = s->at = node;
    herd_descriptor_visit(all->nodes.v[node].input, follow_leaf, s);
    if (s->lowest[node] != s->order[node])
        return;
    herd_onnx_group *group = HERD_PUSH(all->cx, all->groups);
    for (int member = -1; member != node;) {
        *HERD_PUSH(all->cx, group->members) = member = s->stack.v[--s->stack.n];
        all->nodes.v[member].group = all->groups.n - 1;
    }
}

/* Checks what the node reads, and adds its offsets within its own group to the group's delay. */
static void check_reads(herd_onnx_nodes *all, const herd_onnx_node *node, const herd_desc *d,
                        const herd_desc *forwarding) {
    if (d->x)
        herd_fail(all->cx, "node %s uses the x index, which cannot be exported", node->name);
    if (!forwarding && d->type >= HERD_DESC_NODE)
        forwarding = d;
    for (int i = 0; i < d->count; i++)
        check_reads(all, node, &d->args[i], forwarding);
    if (d->type != HERD_DESC_NODE || all->nodes.v[d->node].group != node->group)
        return;
    int offset = 0, *delay = &all->groups.v[node->group].delay;
    if (node->taps.n)
        herd_fail(all->cx, "node %s has a %s inside a recurrence, which cannot be exported",
                  node->name, node->c->type->name);
    else if (herd_onnx_plain_read(forwarding, &offset) < 0)
        herd_fail(all->cx,
                  "node %s closes a recurrence with Switch, Round or ReplaceIndex; only Offset can "
                  "be exported there",
                  node->name);
    else if ((int64_t)offset * *delay < 0)
        herd_fail(all->cx,
                  "node %s lies on a recurrence that runs both ways, which cannot be exported",
                  node->name);
    else if (!offset && &all->nodes.v[d->node] == node)
        herd_fail(all->cx, "node %s depends on itself at the same time", node->name);
    else if (offset)
        *delay = herd_onnx_gcd(*delay, offset) * (offset < 0 ? -1 : 1);
    all->nodes.v[d->node].read_delayed |= offset != 0;
}

herd_onnx_nodes herd_onnx_nodes_new(herd_ctx *cx, const herd_nnet *net, int output) {
    herd_onnx_nodes all = {.cx = cx, .output = output};
    HERD_EACH (node, net->nodes)
        *HERD_PUSH(cx, all.nodes) = convert(cx, net, node);
    for (int i = 0; i < net->nodes.n; i++)
        if (all.nodes.v[i].c && all.nodes.v[i].c->type->taps)
            list_taps(&all, i);
    HERD_EACH (node, all.nodes)
        node->group = -1;
    search s = {.all = &all,
                .order = HERD_NEW(cx, int, all.nodes.n),
                .lowest = HERD_NEW(cx, int, all.nodes.n)};
    find_group(&s, output);
    HERD_EACH (node, all.nodes)
        for (int i = 0; i < node->input.n && node->group >= 0; i++)
            check_reads(&all, node, &node->input.v[i], NULL);
    HERD_EACH (group, all.groups)
        if (group->members.n > 1 && !group->delay)
            herd_fail(cx, "node %s depends on itself at the same time",
                      all.nodes.v[*group->members.v].name);
    return all;
}
