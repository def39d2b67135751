/* Types that hold one vector. PerElementOffset adds it to each block of the input and FixedBias to
 * the whole; Constant and ConstantFunction give it as their output, whatever the input. */
#include "base/log.h"
#include "io/matrix.h"
#include "model/components/common.h"

typedef struct {
    herd_updatable base; /* FixedBias uses only its herd_component. */
    herd_vec values;
    herd_natural_gradient_config natural;
    bool updatable;
} self;

/* clang-format off */
#define NATURAL(usual_rank, usual_period) \
    HERD_FIELD(self, natural.enabled, .token = "<UseNaturalGradient>", \
               .key = "use-natural-gradient", .preset = true, .flags = HERD_OPTIONAL), \
    HERD_FIELD(self, natural.rank, .preset = (usual_rank)), \
    HERD_FIELD(self, natural.update_period, .preset = (usual_period)), \
    HERD_FIELD(self, natural.history, .preset = 2000), \
    HERD_FIELD(self, natural.alpha, .preset = 4)
#define CONSTANT \
    HERD_FIELD(self, values, .token = "<Output>", .label = "output", .flags = HERD_PARAM), \
    HERD_FIELD(self, updatable, .token = "<IsUpdatable>", .key = "is-updatable", .preset = true), \
    NATURAL(40, 1)
/* clang-format on */

static const herd_field bias_fields[] = {
    HERD_FIELD(self, values, .token = "<Bias>", .label = "bias"),
};

static const herd_field offset_fields[] = {
    HERD_FIELD(self, values, .token = "<Offsets>", .label = "offsets", .flags = HERD_PARAM),
    HERD_FIELD(self, base.is_gradient, .token = "<IsGradient>", .flags = HERD_OLD_FILES_ONLY),
    HERD_FIELD(self, base.base.input_dim, .token = "<Dim>", .key = "dim",
               .flags = HERD_OPTIONAL | HERD_NOT_NEGATIVE),
    NATURAL(20, 4),
};

static const herd_field constant_fields[] = {CONSTANT};

static const herd_field function_fields[] = {
    HERD_SIZE_FIELD(self, base.base.input_dim, "<InputDim>", "input-dim"),
    CONSTANT,
};

static void init_offsets(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    self *s = (self *)c;
    bool learned = herd_as_updatable(c);
    const char *file = herd_line_text(line, learned ? "vector" : "bias", NULL);
    if (file) {
        s->values = herd_load_vec(cx, file);
        return;
    }
    int dim = herd_line_dim(line, "dim");
    if (learned && herd_line_has(line, "block-dim"))
        dim = herd_line_dim(line, "block-dim");
    s->values = herd_random_vec(cx, rng, dim, learned ? herd_line_float(line, "param-mean", 0) : 0,
                                learned ? herd_line_float(line, "param-stddev", 0) : 1);
}

static void validate_offsets(herd_ctx *cx, herd_component *c) {
    int block = ((self *)c)->values.n;
    if (!c->input_dim)
        c->input_dim = block;
    if (!block || c->input_dim % block)
        herd_fail(cx, "%d offsets do not divide the dimension %d", block, c->input_dim);
}

static void describe_offsets(herd_text *text, const herd_component *c) {
    herd_vec values = ((const self *)c)->values;
    herd_describe_range(text, "offsets", values);
    herd_text_printf(text, ", block-dim=%d", values.n);
}

static void init_constant(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    ((self *)c)->values = herd_random_vec(cx, rng, herd_line_dim(line, "output-dim"),
                                          herd_line_float(line, "output-mean", 0),
                                          herd_line_float(line, "output-stddev", 0));
}

static void validate_constant(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    c->output_dim = s->values.n;
    if (c->type == &herd_type_Constant)
        c->input_dim = c->output_dim;
    if (!s->values.n)
        herd_fail(cx, "its output is empty");
    if (!s->updatable)
        herd_fail(cx, "Herd has no is-updatable=false. " HERD_USE_KALDI);
}

static void describe_type(herd_text *text, const herd_component *c) {
    herd_text_printf(text, ", %s", c->type->name);
}

static int no_taps(const herd_component *c, int t, herd_tap *list, int capacity) {
    (void)c, (void)t, (void)list, (void)capacity;
    return 0;
}

typedef struct {
    herd_weights values;
    herd_preconditioner *natural;
    bool constant;
} bound;

static void bind(herd_binder *b, herd_component *c, void *state) {
    const self *s = (self *)c;
    bound *d = state;
    d->values = herd_bind_weights(b, 1, s->values.n);
    herd_link_weights(b, d->values.value, herd_vec_as_row(s->values), false);
    d->natural = herd_bind_natural_gradient(b, s->values.n, s->natural);
    d->constant = c->type == &herd_type_Constant || c->type == &herd_type_ConstantFunction;
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    herd_view y = herd_reshape_begin(p, io->y, d->values.value.cols);
    HERD_EMIT(p, scale_cols, .y = y, .offset = d->values.value,
              .x = d->constant ? herd_mix_zero(y.rows, y.cols) : herd_reshaped(p, io->x, y.cols));
    herd_reshape_end(p, io->y, y);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    bool constant = ((const bound *)state)->constant;
    HERD_EMIT(p, gather, .y = io->dx,
              .x = constant ? herd_mix_zero(io->dx.rows, io->dx.cols) : io->dy);
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    herd_learn_rows(p, io, d->natural, herd_reshaped(p, io->dy, d->values.value.cols),
                    d->values.delta);
}

static const herd_math math = {
    .size = sizeof(bound), .bind = bind, .forward = forward, .backward = backward, .learn = learn};

#define CONSTANT_HOOKS \
    .flags = HERD_UPDATABLE, .init = init_constant, .validate = validate_constant, \
    .describe = describe_type, .math = &math
#define CONSTANT_INFO " output-dim is-updatable use-natural-gradient output"

HERD_COMPONENT_TYPE(FixedBias, self, bias_fields, .info = "input-dim output-dim bias",
                    .init = init_offsets, .validate = validate_offsets, .math = &math);
HERD_COMPONENT_TYPE(PerElementOffset, self, offset_fields, .flags = HERD_UPDATABLE,
                    .info = "input-dim output-dim rates * use-natural-gradient offsets",
                    .init = init_offsets, .validate = validate_offsets,
                    .describe = describe_offsets, .math = &math);
HERD_COMPONENT_TYPE(Constant, self, constant_fields, CONSTANT_HOOKS,
                    .info = "input-dim output-dim rates *" CONSTANT_INFO, .taps = no_taps);
HERD_COMPONENT_TYPE(ConstantFunction, self, function_fields, CONSTANT_HOOKS,
                    .info = "input-dim output-dim rates * input-dim" CONSTANT_INFO);
