/* y = x linear' + bias: Affine, NaturalGradientAffine, FixedAffine and Linear. */
#include "model/components/affine.h"

#include "io/matrix.h"

typedef herd_affine self;

/* clang-format off */
#define WEIGHTS(role) \
    HERD_FIELD(self, linear, .token = "<LinearParams>", .label = "linear-params", .flags = (role)), \
    HERD_FIELD(self, bias, .token = "<BiasParams>", .label = "bias", .flags = (role))
#define OLD_IS_GRADIENT \
    HERD_FIELD(self, base.is_gradient, .token = "<IsGradient>", .flags = HERD_OLD_FILES_ONLY)
#define ORTHONORMAL \
    HERD_FIELD(self, orthonormal, .token = "<OrthonormalConstraint>", \
               .key = "orthonormal-constraint", .flags = HERD_UNLESS_PRESET)
#define PERIOD \
    HERD_FIELD(self, in.update_period, .token = "<UpdatePeriod>", .key = "update-period", .preset = 4)
#define HISTORY \
    HERD_FIELD(self, in.history, .token = "<NumSamplesHistory>", .key = "num-samples-history", \
               .preset = 2000)
#define ALPHA HERD_FIELD(self, in.alpha, .token = "<Alpha>", .key = "alpha", .preset = 4)
/* clang-format on */

static const herd_field fixed_fields[] = {WEIGHTS(0)};

static const herd_field affine_fields[] = {WEIGHTS(HERD_PARAM), OLD_IS_GRADIENT, ORTHONORMAL};

static const herd_field natural_fields[] = {
    WEIGHTS(HERD_PARAM),
    HERD_FIELD(self, in.enabled, .preset = true),
    HERD_FIELD(self, in.rank, .token = "<RankIn>", .key = "rank-in", .preset = -1),
    HERD_FIELD(self, out.rank, .token = "<RankOut>", .key = "rank-out", .preset = -1),
    ORTHONORMAL,
    PERIOD,
    HISTORY,
    ALPHA,
    HERD_DROPPED(float, "<MaxChangePerSample>"),
    OLD_IS_GRADIENT,
    HERD_DROPPED(double, "<UpdateCount>"),
    HERD_DROPPED(double, "<ActiveScalingCount>"),
    HERD_DROPPED(double, "<MaxChangeScaleStats>"),
};

static const herd_field linear_fields[] = {
    HERD_FIELD(self, linear, .token = "<Params>", .label = "params", .flags = HERD_PARAM),
    ORTHONORMAL,
    HERD_FIELD(self, in.enabled, .token = "<UseNaturalGradient>", .key = "use-natural-gradient",
               .preset = true),
    HERD_FIELD(self, in.rank, .token = "<RankInOut>", .key = "rank-in", .preset = -1),
    HERD_FIELD(self, out.rank, .token = "", .key = "rank-out", .preset = -1),
    ALPHA,
    HISTORY,
    PERIOD,
};

static bool has_bias(const herd_component *c) {
    return c->type != &herd_type_Linear;
}

void herd_affine_draw(herd_affine *a, herd_line *line, herd_rng *rng, int blocks, bool bias) {
    herd_ctx *cx = line->cx;
    int64_t cols = (int64_t)blocks * herd_line_dim(line, "input-dim");
    int rows = herd_line_dim(line, "output-dim");
    if (cols > HERD_MAX_DIM)
        herd_fail(cx, "the spliced input is wider than %d", HERD_MAX_DIM);
    if (herd_error(cx))
        return;
    float usual = herd_as_updatable(&a->base.base) ? 1 / sqrtf((float)cols) : 1;
    float stddev = herd_line_float(line, "param-stddev", usual);
    if (stddev < 0 && a->offsets.n) /* A Tdnn's way to ask for the default. */
        stddev = usual;
    a->linear = herd_random_mat(cx, rng, rows, (int)cols, 0, stddev);
    if (bias)
        a->bias = herd_random_vec(cx, rng, rows, herd_line_float(line, "bias-mean", 0),
                                  herd_line_float(line, "bias-stddev", 1));
}

void herd_affine_load(herd_affine *a, herd_line *line) {
    herd_ctx *cx = line->cx;
    bool bias = has_bias(&a->base.base);
    herd_mat m = herd_load_mat(cx, herd_line_text(line, "matrix", ""));
    int cols = m.cols - bias;
    if (cols < 1) {
        herd_fail(cx, "its matrix has only %d columns", m.cols);
        return;
    }
    herd_expect_length(cx, "input-dim", herd_line_int(line, "input-dim", cols), cols);
    herd_expect_length(cx, "output-dim", herd_line_int(line, "output-dim", m.rows), m.rows);
    a->linear = herd_mat_block(m, 0, m.rows, 0, cols);
    if (bias)
        a->bias = herd_vec_new(cx, m.rows);
    for (int r = 0; r < a->bias.n; r++)
        a->bias.v[r] = *herd_at(m, r, cols);
}

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    (void)cx;
    if (herd_line_has(line, "matrix"))
        herd_affine_load((self *)c, line);
    else
        herd_affine_draw((self *)c, line, rng, 1, has_bias(c));
}

static void validate(herd_ctx *cx, herd_component *c) {
    const self *a = (self *)c;
    c->input_dim = a->linear.cols;
    c->output_dim = a->linear.rows;
    if (has_bias(c))
        herd_expect_length(cx, "the length of the bias", a->bias.n, a->linear.rows);
}

void herd_affine_validate_natural_gradient(herd_ctx *cx, herd_affine *a) {
    if (a->in.rank < 0)
        a->in.rank = HERD_MIN(20, (a->linear.cols + 1) / 2);
    if (a->out.rank < 0)
        a->out.rank = HERD_MIN(80, (a->linear.rows + 1) / 2);
    a->out.enabled = a->in.enabled;
    a->out.update_period = a->in.update_period;
    a->out.history = a->in.history;
    herd_natural_gradient_check(cx, &a->in);
    herd_natural_gradient_check(cx, &a->out);
}

static void validate_natural_gradient(herd_ctx *cx, herd_component *c) {
    self *a = (self *)c;
    validate(cx, c);
    a->out.alpha = a->in.alpha;
    herd_affine_validate_natural_gradient(cx, a);
}

herd_affine *herd_as_affine(const herd_component *c) {
    bool is = c->type == &herd_type_Affine || c->type == &herd_type_NaturalGradientAffine;
    return is ? (herd_affine *)c : NULL;
}

herd_affine *herd_affine_new(herd_ctx *cx, const herd_component_type *type, const char *name,
                             herd_mat linear, herd_vec bias) {
    self *a = (self *)herd_component_new(cx, type, name);
    a->linear = linear;
    a->bias = bias;
    herd_component_validate(cx, &a->base.base);
    return a;
}

#define AFFINE_INFO "input-dim output-dim rates orthonormal-constraint? linear-params bias"
#define NATURAL_INFO " rank-in rank-out num-samples-history update-period alpha"

HERD_COMPONENT_TYPE(FixedAffine, self, fixed_fields,
                    .info = "input-dim output-dim linear-params bias", .init = init,
                    .validate = validate, .math = &herd_affine_math);
HERD_COMPONENT_TYPE(Affine, self, affine_fields, .flags = HERD_UPDATABLE, .info = AFFINE_INFO,
                    .init = init, .validate = validate, .math = &herd_affine_math);
HERD_COMPONENT_TYPE(NaturalGradientAffine, self, natural_fields, .flags = HERD_UPDATABLE,
                    .info = AFFINE_INFO NATURAL_INFO, .init = init,
                    .validate = validate_natural_gradient, .math = &herd_affine_math);
HERD_COMPONENT_TYPE(Linear, self, linear_fields, .flags = HERD_UPDATABLE,
                    .info = "input-dim output-dim rates params orthonormal-constraint? "
                            "use-natural-gradient" NATURAL_INFO,
                    .init = init, .validate = validate_natural_gradient, .math = &herd_affine_math);
