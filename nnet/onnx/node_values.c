/* Computes a node from its descriptor and its component. */
#include "model/components/affine.h"
#include "onnx/exporter.h"

const herd_mat *herd_onnx_weights(const herd_onnx_node *node) {
    const herd_component *c = node->c;
    bool affine = c && (herd_as_affine(c) || c->type == &herd_type_FixedAffine ||
                        c->type == &herd_type_Linear || c->type == &herd_type_Tdnn);
    return affine ? &((const herd_affine *)c)->linear : NULL;
}

const char *herd_onnx_product(herd_onnx *g, const char *x, herd_mat weights, int column,
                              int columns) {
    return HERD_ONNX(
        g, "MatMul", x,
        herd_onnx_transposed(g, herd_mat_block(weights, 0, weights.rows, column, columns)));
}

/* The value that a part reads, if it is cheaper to multiply all of that and gather the product than
 * to gather the part. This spares a TDNN-F's bottleneck the copies of its wide input. */
static const herd_onnx_value *multiplied_first(const herd_exporter *e, const herd_onnx_node *node,
                                               const herd_desc *part) {
    int offset, source = herd_onnx_plain_read(part, &offset);
    if (source < 0 || e->origin || (offset ? part->args : part)->value != 1)
        return NULL;
    bool narrows = 2 * node->dim <= e->all.nodes.v[source].dim;
    return narrows && e->values[source].rows.step == node->frames.step && !node->frames.fixed
               ? &e->values[source]
               : NULL;
}

const char *herd_onnx_affine(herd_exporter *e, const herd_onnx_node *node, const bool *left_out) {
    herd_onnx *g = e->g;
    const herd_affine *affine = (const herd_affine *)node->c;
    herd_onnx_times times = herd_onnx_times_of(e, node);
    herd_strings run = {0}; /* Neighbouring parts that one product will take. */
    const char *sum = NULL;
    for (int i = 0, column = 0, run_column = 0; i <= node->input.n; i++) {
        const herd_desc *part = i < node->input.n ? &node->input.v[i] : NULL;
        bool wanted = part && !(left_out && left_out[i]);
        const herd_onnx_value *source = wanted ? multiplied_first(e, node, part) : NULL;
        int dim = part ? herd_onnx_part_dim(e, part) : 0;
        if (wanted && !source) {
            run_column = run.n ? run_column : column;
            *HERD_PUSH(e->cx, run) = herd_onnx_part(e, part, times);
        } else if (run.n) {
            sum = herd_onnx_sum(g, sum,
                                herd_onnx_product(g, herd_onnx_append(g, run), affine->linear,
                                                  run_column, column - run_column));
            run.n = 0;
        }
        if (source) {
            herd_onnx_value product = {
                herd_onnx_product(g, source->tensor, affine->linear, column, dim), source->rows};
            sum = herd_onnx_sum(g, sum,
                                herd_onnx_gather(e, product, herd_onnx_forwarded(e, part, times)));
        }
        column += dim;
    }
    if (!affine->bias.n)
        return sum;
    const char *bias = herd_onnx_vector(g, affine->bias);
    return sum ? HERD_ONNX(g, "Add", sum, bias)
               : herd_onnx_expand(e, bias, times.rows.count, node->dim);
}

const char *herd_onnx_apply(herd_exporter *e, herd_onnx *g, const herd_onnx_node *node,
                            herd_strings parts) {
    const char *x = herd_onnx_append(g, parts);
    if (node->c)
        return herd_onnx_component(g, node->c, x);
    bool narrower = parts.n == 1 && node->dim < herd_onnx_part_dim(e, node->input.v);
    return narrower ? herd_onnx_slice(g, x, 2, node->column, node->column + node->dim) : x;
}

const char *herd_onnx_compute(herd_exporter *e, const herd_onnx_node *node) {
    if (node->taps.n)
        return herd_onnx_window_component(e, node);
    if (herd_onnx_weights(node))
        return herd_onnx_affine(e, node, NULL);
    herd_strings parts = {0};
    HERD_EACH (part, node->input)
        *HERD_PUSH(e->cx, parts) = herd_onnx_part(e, part, herd_onnx_times_of(e, node));
    return herd_onnx_apply(e, e->g, node, parts);
}

const char *herd_onnx_state_name(herd_exporter *e, const herd_onnx_node *node) {
    return herd_format(e->cx, "state.%s", node->name);
}

void herd_onnx_set_value(herd_exporter *e, int number, const char *tensor) {
    herd_onnx *g = e->g;
    const herd_onnx_node *node = &e->all.nodes.v[number];
    herd_onnx_rows rows = herd_onnx_times_of(e, node).rows;
    if (node->history) {
        const char *state = herd_onnx_state_name(e, node);
        const char *shape = herd_format(e->cx, "batch,%d,%d", node->history, node->dim);
        tensor = HERD_ONNX(g, "Concat axis=1", herd_onnx_input(g, state, HERD_ONNX_FLOAT, shape),
                           tensor);
        herd_onnx_output(g, herd_format(e->cx, "next_%s", state), HERD_ONNX_FLOAT, shape,
                         herd_onnx_slice(g, tensor, 1, -node->history, INT32_MAX));
        rows.first -= node->history * rows.step;
        rows.count = herd_onnx_plus(g, rows.count, node->history);
    }
    e->values[number] = (herd_onnx_value){tensor, rows};
}
