/* Merges neighbouring linear components for decoding, with the names that Kaldi gives them. */
#include "model/components/affine.h"
#include "model/components/scale.h"
#include "model/edit/edits.h"
#include "model/prune.h"

/* A chain whose nodes are listed backwards needs a pass for each link, and a cycle has no end. */
enum { MAX_PASSES = 10 };

/* The node that all parts read, at plain offsets and unscaled; otherwise -1. */
static int only_source(herd_descriptor input) {
    int source = -1;
    HERD_EACH (part, input) {
        const herd_desc *leaf = part->type == HERD_DESC_OFFSET ? part->args : part;
        if (leaf->type != HERD_DESC_NODE || leaf->value != 1 ||
            (source >= 0 && leaf->node != source))
            return -1;
        source = leaf->node;
    }
    return source;
}

/* The product of two affine components, of which `second` reads one or more frames of `first`. */
static herd_affine *multiply(herd_ctx *cx, const char *name, const herd_affine *first,
                             const herd_affine *second) {
    int rows = second->linear.rows, middle = first->linear.rows, cols = first->linear.cols;
    int frames = second->linear.cols / middle;
    herd_mat linear = herd_mat_new(cx, rows, frames * cols);
    herd_vec bias = herd_vec_new(cx, rows);
    for (int f = 0; f < frames && !herd_error(cx); f++)
        herd_mat_product(cx, herd_mat_block(linear, 0, rows, f * cols, cols),
                         herd_mat_block(second->linear, 0, rows, f * middle, middle),
                         first->linear);
    for (int r = 0; r < bias.n; r++) {
        double total = second->bias.v[r];
        for (int f = 0; f < frames; f++)
            total += herd_mat_dot(herd_mat_block(second->linear, r, 1, f * middle, middle),
                                  herd_vec_as_row(first->bias));
        bias.v[r] = (float)total;
    }
    return herd_affine_new(cx, &herd_type_Affine, name, linear, bias);
}

static herd_affine *scale_rows(herd_ctx *cx, const char *name, const herd_component *affine,
                               herd_vec scales) {
    herd_affine *a = (herd_affine *)herd_component_copy(cx, affine);
    a->base.base.name = name;
    for (int r = 0; r < a->linear.rows; r++) {
        a->bias.v[r] *= scales.v[r];
        for (int c = 0; c < a->linear.cols; c++)
            *herd_at(a->linear, r, c) *= scales.v[r];
    }
    return a;
}

/* The number of a component that does the work of both, or -1. A bottleneck is cheaper as it is. */
static int merge(herd_nnet *net, const herd_component *first, const herd_component *second) {
    bool product = herd_as_affine(second) && first->input_dim <= first->output_dim &&
                   (herd_as_affine(first) || first->type == &herd_type_FixedAffine);
    bool scaled = herd_as_affine(first) && second->type == &herd_type_FixedScale &&
                  first->output_dim == second->input_dim;
    if (!product && !scaled)
        return -1;
    const char *name = herd_format(net->cx, "%s.%s", first->name, second->name);
    int known = herd_nnet_find_component(net, name);
    if (known >= 0)
        return known;
    herd_affine *both =
        product
            ? multiply(net->cx, name, (const herd_affine *)first, herd_as_affine(second))
            : scale_rows(net->cx, name, first, ((const herd_per_element_scale *)second)->scales);
    *HERD_PUSH(net->cx, net->components) = &both->base.base;
    return net->components.n - 1;
}

static bool collapse_node(herd_nnet *net, herd_node *node) {
    int number = node->type == HERD_NODE_COMPONENT ? only_source(node->input) : -1;
    const herd_node *source = number < 0 ? node : &net->nodes.v[number];
    if (source == node || source->type != HERD_NODE_COMPONENT)
        return false;
    int both = merge(net, net->components.v[source->component], net->components.v[node->component]);
    if (both < 0)
        return false;
    herd_descriptor input = {0};
    HERD_EACH (frame, node->input) {
        herd_descriptor parts = herd_descriptor_copy(net->cx, source->input);
        herd_descriptor_shift(net->cx, parts, frame->t, frame->x);
        HERD_EACH (part, parts)
            *HERD_PUSH(net->cx, input) = *part;
    }
    node->component = both;
    node->input = input;
    return true;
}

void herd_nnet_prepare_for_test(herd_nnet *net) {
    herd_nnet_set_test_mode(net, HERD_RANDOM | HERD_BATCH_NORM, true);
    bool changed = true;
    for (int pass = 0; pass < MAX_PASSES && changed; pass++) {
        changed = false;
        for (int i = 0; i < net->nodes.n && !herd_error(net->cx); i++)
            changed |= collapse_node(net, &net->nodes.v[i]);
    }
    herd_nnet_prune_nodes(net, false);
    herd_nnet_prune_components(net);
}
