/* Kinds that reduce groups of columns to one each. Pnorm takes the 2-norm of equal runs, SumGroup
 * adds runs of any sizes, and SumBlock adds whole blocks as wide as its output. */
#include "model/kinds/kind.h"

typedef struct {
    herd_component base;
    herd_ints sizes; /* SumGroup. */
    float scale;     /* SumBlock. */
} self;

static const herd_field pnorm_fields[] = {HERD_NARROWING_FIELDS};

static const herd_field block_fields[] = {
    HERD_NARROWING_FIELDS,
    HERD_FIELD(self, scale, .token = "<Scale>", .key = "scale", .preset = 1),
};

static const herd_field group_fields[] = {
    HERD_FIELD(self, sizes, .token = "<Sizes>", .key = "sizes"),
};

static void init_groups(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    (void)rng;
    self *s = (self *)c;
    if (herd_line_has(line, "sizes"))
        return;
    int inputs = herd_line_dim(line, "input-dim"), groups = herd_line_dim(line, "output-dim");
    if (groups && inputs % groups)
        herd_fail(cx, "output-dim is %d, which does not divide the dimension %d", groups, inputs);
    while (s->sizes.n < groups)
        *HERD_PUSH(cx, s->sizes) = inputs / groups;
}

static void settle_groups(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    int64_t total = 0;
    HERD_EACH (size, s->sizes) {
        if (*size < 1)
            herd_fail(cx, "a group has the size %d", *size);
        total += *size;
    }
    c->input_dim = herd_error(cx) ? 0 : herd_dim_product(total, 1);
    c->output_dim = s->sizes.n;
}

HERD_KIND(Pnorm, self, pnorm_fields, .info = "input-dim output-dim");
HERD_KIND(SumBlock, self, block_fields, .info = "input-dim output-dim scale");
HERD_KIND(SumGroup, self, group_fields, .info = "input-dim output-dim", .init = init_groups,
          .settle = settle_groups);
