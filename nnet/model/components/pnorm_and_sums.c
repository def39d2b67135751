/* Types that reduce groups of columns to one each. Pnorm takes the 2-norm of equal runs, SumGroup
 * adds runs of any sizes, and SumBlock adds whole blocks as wide as its output. */
#include "model/components/common.h"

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

static void validate_groups(herd_ctx *cx, herd_component *c) {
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

/* SumBlock is one group of wide runs; the others have groups of single columns. */
static int run_of(const herd_component *c) {
    return c->type == &herd_type_SumBlock ? c->output_dim : 1;
}

static herd_index_map groups_of(herd_ctx *cx, const herd_component *c) {
    const self *s = (const self *)c;
    herd_index_map index_map = {0};
    for (int group = 0, from = 0; group < c->output_dim / run_of(c); group++)
        for (int left = s->sizes.n ? s->sizes.v[group] : c->input_dim / c->output_dim; left; left--)
            *HERD_PUSH(cx, index_map) = (herd_index_pair){group, from++};
    return index_map;
}

static void merge(herd_program *p, const herd_component *c, herd_view y, herd_mix x,
                  herd_index_map index_map) {
    float scale = c->type == &herd_type_SumBlock ? ((const self *)c)->scale : 1;
    HERD_EMIT(p, merge_cols, .y = y, .x = herd_mix_scaled(x, scale), .run = run_of(c),
              .map = herd_index_map_table(p, index_map, y.cols / run_of(c)),
              .how = c->type == &herd_type_Pnorm ? HERD_MERGE_NORM : HERD_MERGE_SUM);
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    merge(p, io->device_component->c, io->y, io->x, groups_of(p->cx, io->device_component->c));
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    const herd_component *c = io->device_component->c;
    herd_index_map index_map = herd_index_map_reversed(p->cx, groups_of(p->cx, c));
    if (c->type == &herd_type_Pnorm)
        HERD_EMIT(p, merge_cols_back, .dx = io->dx, .x = io->x, .y = io->y, .dy = io->dy,
                  .map = herd_index_map_table(p, index_map, c->input_dim), .how = HERD_MERGE_NORM);
    else
        merge(p, c, io->dx, io->dy, index_map);
}

static const herd_math math = {.forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(Pnorm, self, pnorm_fields, .info = "input-dim output-dim", .math = &math);
HERD_COMPONENT_TYPE(SumBlock, self, block_fields, .info = "input-dim output-dim scale",
                    .math = &math);
HERD_COMPONENT_TYPE(SumGroup, self, group_fields, .info = "input-dim output-dim",
                    .init = init_groups, .validate = validate_groups, .math = &math);
