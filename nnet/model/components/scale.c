/* y = x * scales: PerElementScale, NaturalGradientPerElementScale and FixedScale. */
#include "model/components/scale.h"

#include "io/matrix.h"

typedef herd_per_element_scale self;

static const herd_field fixed_fields[] = {
    HERD_FIELD(self, scales, .token = "<Scales>", .label = "scales"),
};

static const herd_field plain_fields[] = {
    HERD_FIELD(self, scales, .token = "<Params>", .label = "scales", .flags = HERD_PARAM),
    HERD_FIELD(self, base.is_gradient, .token = "<IsGradient>", .flags = HERD_OLD_FILES_ONLY),
};

static const herd_field natural_fields[] = {
    HERD_FIELD(self, scales, .token = "<Params>", .label = "scales", .flags = HERD_PARAM),
    HERD_FIELD(self, base.is_gradient, .token = "<IsGradient>"),
    HERD_FIELD(self, natural.enabled, .preset = true),
    HERD_FIELD(self, natural.rank, .token = "<Rank>", .key = "rank", .preset = 8),
    HERD_FIELD(self, natural.update_period, .token = "<UpdatePeriod>", .key = "update-period",
               .preset = 10),
    HERD_FIELD(self, natural.history, .token = "<NumSamplesHistory>", .key = "num-samples-history",
               .preset = 2000),
    HERD_FIELD(self, natural.alpha, .token = "<Alpha>", .key = "alpha", .preset = 4),
    HERD_DROPPED(float, "<MaxChangePerMinibatch>"),
};

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    self *s = (self *)c;
    const char *file =
        herd_line_text(line, c->type == &herd_type_PerElementScale ? "vector" : "scales", NULL);
    if (file) {
        s->scales = herd_load_vec(cx, file);
        herd_expect_length(cx, "dim", herd_line_int(line, "dim", s->scales.n), s->scales.n);
        return;
    }
    bool learned = herd_as_updatable(c);
    float mean = herd_line_float(line, learned ? "param-mean" : "scale", learned);
    float stddev =
        learned ? herd_line_float(line, "param-stddev", 0) : (float)!herd_line_has(line, "scale");
    s->scales = herd_random_vec(cx, rng, herd_line_dim(line, "dim"), mean, stddev);
}

static void validate(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    c->input_dim = s->scales.n;
    if (s->natural.enabled)
        herd_natural_gradient_check(cx, &s->natural);
}

static void describe(herd_text *text, const herd_component *c) {
    herd_describe_range(text, "scales", ((const self *)c)->scales);
}

typedef struct {
    herd_weights scales;
    herd_preconditioner *natural;
} bound;

static void bind(herd_binder *b, herd_component *c, void *state) {
    const self *s = (self *)c;
    bound *d = state;
    d->scales = herd_bind_weights(b, 1, s->scales.n);
    herd_link_weights(b, d->scales.value, herd_vec_as_row(s->scales), false);
    d->natural = herd_bind_natural_gradient(b, s->scales.n, s->natural);
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    HERD_EMIT(p, scale_cols, .y = io->y, .x = io->x, .scale = ((const bound *)state)->scales.value);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    HERD_EMIT(p, scale_cols, .y = io->dx, .x = io->dy,
              .scale = ((const bound *)state)->scales.value);
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    herd_view rows = herd_scratch(p, io->x.rows, io->x.cols);
    HERD_EMIT(p, multiply, .y = rows, .a = io->x, .b = io->dy);
    herd_learn_rows(p, io, d->natural, herd_mix_of(rows), d->scales.delta);
}

static const herd_math math = {
    .size = sizeof(bound), .bind = bind, .forward = forward, .backward = backward, .learn = learn};

HERD_COMPONENT_TYPE(FixedScale, self, fixed_fields, .info = "input-dim output-dim scales",
                    .init = init, .validate = validate, .math = &math);
HERD_COMPONENT_TYPE(PerElementScale, self, plain_fields, .flags = HERD_UPDATABLE,
                    .info = "input-dim output-dim rates * scales", .init = init,
                    .validate = validate, .describe = describe, .math = &math);
HERD_COMPONENT_TYPE(
    NaturalGradientPerElementScale, self, natural_fields, .flags = HERD_UPDATABLE,
    .info = "input-dim output-dim rates * scales rank update-period num-samples-history alpha",
    .init = init, .validate = validate, .describe = describe, .math = &math);
