/* The element-wise product of the blocks of the input. */
#include "model/kinds/kind.h"

static const herd_field fields[] = {
    HERD_FIELD(herd_component, input_dim, .token = "<InputDim>", .key = "input-dim",
               .flags = HERD_REQUIRED | HERD_POSITIVE),
    HERD_FIELD(herd_component, output_dim, .token = "<OutputDim>", .key = "output-dim",
               .flags = HERD_REQUIRED | HERD_BLOCK),
};

static void settle(herd_ctx *cx, herd_component *c) {
    if (c->input_dim == c->output_dim)
        herd_fail(cx, "input-dim must be at least twice output-dim");
}

HERD_KIND(ElementwiseProduct, herd_component, fields, .info = "input-dim output-dim",
          .settle = settle);
