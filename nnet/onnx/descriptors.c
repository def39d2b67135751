/* The values of descriptors. */
#include "onnx/exporter.h"

int herd_onnx_part_dim(const herd_exporter *e, const herd_desc *part) {
    while (part->count)
        part = part->args;
    return part->type == HERD_DESC_CONST ? part->dim : e->all.nodes.v[part->node].dim;
}

const char *herd_onnx_append(herd_onnx *g, herd_strings tensors) {
    return tensors.n == 1 ? *tensors.v : herd_onnx_op(g, "Concat axis=2", tensors.v, tensors.n);
}

const char *herd_onnx_scaled(herd_onnx *g, const char *x, float scale) {
    return scale == 1 ? x : HERD_ONNX(g, "Mul", x, herd_onnx_float(g, scale));
}

const char *herd_onnx_sum(herd_onnx *g, const char *a, const char *b) {
    return a && b ? HERD_ONNX(g, "Add", a, b) : a ? a : b;
}

const char *herd_onnx_part(herd_exporter *e, const herd_desc *part, herd_onnx_times times) {
    herd_onnx *g = e->g;
    if (part->type == HERD_DESC_CONST)
        return herd_onnx_expand(e, herd_onnx_float(g, part->value), times.rows.count, part->dim);
    if (part->type == HERD_DESC_NODE)
        return herd_onnx_scaled(g, herd_onnx_gather(e, e->values[part->node], times), part->value);
    const char *x = herd_onnx_part(e, part->args, herd_onnx_forwarded(e, part, times));
    if (part->type == HERD_DESC_SUM)
        return herd_onnx_sum(g, x, herd_onnx_part(e, &part->args[1], times));
    if (part->type == HERD_DESC_IF_DEFINED || part->type == HERD_DESC_FAILOVER) {
        const char *mask = herd_onnx_defined(e, part->args, times);
        return herd_onnx_select(g, mask, x,
                                part->count > 1 ? herd_onnx_part(e, &part->args[1], times) : NULL);
    }
    for (int i = 1; i < part->count; i++) /* The other arguments of a Switch. */
        x = herd_onnx_select(g, herd_onnx_has_remainder(e, times, part->count, i),
                             herd_onnx_part(e, &part->args[i], times), x);
    return x;
}
