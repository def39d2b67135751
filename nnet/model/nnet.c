#include "model/nnet.h"

#include <string.h>

herd_nnet *herd_nnet_new(herd_ctx *cx) {
    herd_nnet *net = HERD_NEW(cx, herd_nnet, 1);
    net->cx = cx;
    return net;
}

herd_nnet *herd_nnet_copy(herd_ctx *cx, const herd_nnet *net) {
    herd_nnet *copy = herd_nnet_new(cx);
    HERD_EACH (from, net->nodes) {
        herd_node *node = HERD_PUSH(cx, copy->nodes);
        *node = *from;
        node->name = herd_strdup(cx, from->name);
        node->input = herd_descriptor_copy(cx, from->input);
    }
    HERD_EACH (c, net->components)
        *HERD_PUSH(cx, copy->components) = herd_component_copy(cx, *c);
    return copy;
}

int herd_nnet_find_node(const herd_nnet *net, const char *name) {
    for (int i = 0; i < net->nodes.n; i++)
        if (!strcmp(net->nodes.v[i].name, name))
            return i;
    return -1;
}

int herd_nnet_find_component(const herd_nnet *net, const char *name) {
    for (int i = 0; i < net->components.n; i++)
        if (!strcmp(net->components.v[i]->name, name))
            return i;
    return -1;
}

int herd_nnet_dim(const herd_nnet *net, herd_node_type type, const char *name) {
    int i = herd_nnet_find_node(net, name);
    return i >= 0 && net->nodes.v[i].type == type ? net->nodes.v[i].dim : -1;
}

int herd_desc_dim(const herd_nnet *net, const herd_desc *part) {
    while (part->count)
        part = part->args;
    return part->type == HERD_DESC_CONST ? part->dim : net->nodes.v[part->node].dim;
}

static void check_terms(const herd_nnet *net, const herd_desc *d, int dim) {
    if (!d->count && herd_desc_dim(net, d) != dim)
        herd_fail(net->cx, "a Sum, Failover or Switch joins dimensions %d and %d", dim,
                  herd_desc_dim(net, d));
    for (int i = 0; i < d->count; i++)
        check_terms(net, &d->args[i], dim);
}

static int input_dim(const herd_nnet *net, const herd_node *node) {
    int64_t total = 0;
    HERD_EACH (part, node->input) {
        check_terms(net, part, herd_desc_dim(net, part));
        total += herd_desc_dim(net, part);
    }
    if (total > HERD_MAX_DIM)
        herd_fail(net->cx, "its input is wider than %d", HERD_MAX_DIM);
    return (int)HERD_MIN(total, HERD_MAX_DIM);
}

static void validate_node(const herd_nnet *net, herd_node *node) {
    int dim = input_dim(net, node);
    if (node->type == HERD_NODE_OUTPUT) {
        node->dim = dim;
    } else if (node->type == HERD_NODE_COMPONENT) {
        const herd_component *c = net->components.v[node->component];
        /* A type that reads nothing is still given a descriptor, as wide as its output. */
        int wanted = c->input_dim > 0 ? c->input_dim : c->output_dim;
        if (dim != wanted)
            herd_fail(net->cx, "its input has dimension %d, but component %s takes %d", dim,
                      c->name, wanted);
    } else if (node->type == HERD_NODE_DIM_RANGE) {
        const herd_node *source = &net->nodes.v[node->source];
        if (source->type != HERD_NODE_INPUT && source->type != HERD_NODE_COMPONENT)
            herd_fail(net->cx, "%s is not an input node or a component node", source->name);
        if (node->offset < 0 || node->offset > source->dim - node->dim)
            herd_fail(net->cx, "%d columns from offset %d do not lie within the %d of %s",
                      node->dim, node->offset, source->dim, source->name);
    }
    herd_blame(net->cx, "node %s", node->name);
}

void herd_nnet_validate(herd_nnet *net) {
    if (herd_error(net->cx))
        return;
    bool has_input = false, has_output = false;
    HERD_EACH (node, net->nodes) {
        has_input |= node->type == HERD_NODE_INPUT;
        has_output |= node->type == HERD_NODE_OUTPUT;
        if (node->type == HERD_NODE_COMPONENT)
            node->dim = net->components.v[node->component]->output_dim;
    }
    if (!has_input || !has_output)
        herd_fail(net->cx, "the network has no %s", has_input ? "output-node" : "input-node");
    for (int i = 0; i < net->nodes.n && !herd_error(net->cx); i++)
        validate_node(net, &net->nodes.v[i]);
}

int64_t herd_nnet_parameter_count(const herd_nnet *net) {
    int64_t count = 0;
    HERD_EACH (c, net->components)
        count += herd_component_parameter_count(*c);
    return count;
}

void herd_nnet_scale(herd_nnet *net, float scale) {
    if (scale != 1)
        HERD_EACH (c, net->components)
            herd_component_scale(*c, scale);
}

void herd_nnet_add(herd_nnet *net, float alpha, const herd_nnet *other) {
    if (net->components.n != other->components.n)
        herd_fail(net->cx, "the networks have %d and %d components", net->components.n,
                  other->components.n);
    for (int i = 0; i < net->components.n && !herd_error(net->cx); i++)
        herd_component_add(net->cx, net->components.v[i], alpha, other->components.v[i]);
}

herd_dvec herd_nnet_dots(herd_ctx *cx, const herd_nnet *a, const herd_nnet *b) {
    herd_dvec dots = herd_dvec_new(cx, a->components.n);
    for (int i = 0; i < dots.n; i++)
        dots.v[i] = herd_component_dot(a->components.v[i], b->components.v[i]);
    return dots;
}

void herd_nnet_zero_stats(herd_nnet *net) {
    HERD_EACH (c, net->components)
        herd_component_zero_stats(*c);
}

void herd_nnet_set_learning_rate(herd_nnet *net, float rate) {
    HERD_EACH (c, net->components) {
        herd_updatable *u = herd_as_updatable(*c);
        if (u)
            u->learning_rate = rate * u->learning_rate_factor;
    }
}

void herd_nnet_set_test_mode(herd_nnet *net, unsigned type_flags, bool test_mode) {
    HERD_EACH (c, net->components)
        if ((*c)->type->flags & type_flags) {
            (*c)->test_mode = test_mode;
            herd_component_validate(net->cx, *c);
        }
}
