#include "ops/fuse.h"

#include "ops/flow.h"
#include "ops/mix.h"

/* gemm, then ReLU of just that product. */
static void rectify_product(herd_flow *flow, int at) {
    const herd_activate_op *relu = herd_flow_args(flow, at, HERD_OP_activate);
    if (!relu || relu->f != HERD_RELU)
        return;
    herd_view product = herd_mix_plain(&relu->x);
    int source = herd_flow_source(flow, at, product);
    const herd_gemm_op *gemm = herd_flow_args(flow, source, HERD_OP_gemm);
    if (!gemm || gemm->c.type != relu->y.type || !herd_is_aligned(relu->y, relu->y.type) ||
        herd_flow_readers(flow, source, product) != 1 || !herd_flow_can_delay(flow, source, at))
        return;
    herd_gemm_op fused = *gemm;
    fused.c = relu->y;
    fused.rectify = true;
    if (herd_views_overlap(fused.c, fused.a) || herd_views_overlap(fused.c, fused.b))
        return;
    herd_flow_replace(flow, at, HERD_OP_gemm, &fused, source);
    herd_flow_remove(flow, source);
}

void herd_fuse(herd_program *p) {
    static void (*const patterns[])(herd_flow *, int) = {rectify_product};
    herd_flow *flow = herd_flow_new(p);
    for (int i = 0; i < HERD_LEN(patterns); i++)
        for (int at = 0; at < p->ops.n; at++)
            patterns[i](flow, at);
    herd_flow_finish(flow);
}
