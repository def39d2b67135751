/* BlockAffine: an affine function whose matrix is block-diagonal. It has no natural gradient. */
#include "model/components/affine.h"

typedef struct {
    herd_affine affine; /* `linear` holds the blocks, one below the other. */
    int blocks;
} self;

static const herd_field fields[] = {
    HERD_SIZE_FIELD(self, blocks, "<NumBlocks>", "num-blocks"),
    HERD_FIELD(self, affine.linear, .token = "<LinearParams>", .label = "linear-params",
               .flags = HERD_PARAM | HERD_RMS_ONLY),
    HERD_FIELD(self, affine.bias, .token = "<BiasParams>", .label = "bias", .flags = HERD_PARAM),
    HERD_FIELD(self, affine.base.is_gradient, .token = "<IsGradient>",
               .flags = HERD_OLD_FILES_ONLY),
};

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    self *s = (self *)c;
    int inputs = herd_line_dim(line, "input-dim"), rows = herd_line_dim(line, "output-dim");
    int cols = inputs / s->blocks;
    if (inputs % s->blocks)
        herd_fail(cx, "num-blocks is %d, which does not divide input-dim %d", s->blocks, inputs);
    s->affine.linear = herd_random_mat(
        cx, rng, rows, cols, 0, herd_line_float(line, "param-stddev", 1 / sqrtf((float)cols)));
    s->affine.bias = herd_random_vec(cx, rng, rows, herd_line_float(line, "bias-mean", 0),
                                     herd_line_float(line, "bias-stddev", 1));
}

static void validate(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    c->input_dim = herd_dim_product(s->blocks, s->affine.linear.cols);
    c->output_dim = s->affine.linear.rows;
    if (c->output_dim % s->blocks)
        herd_fail(cx, "num-blocks is %d, which does not divide output-dim %d", s->blocks,
                  c->output_dim);
    herd_expect_length(cx, "the length of the bias", s->affine.bias.n, c->output_dim);
}

/* Transposed, the blocks lie side by side. */
static void bind(herd_binder *b, herd_component *c, void *state) {
    *(herd_weights *)state = herd_affine_bind(b, (herd_affine *)c);
}

static int blocks_of(const herd_pass *io) {
    return ((const self *)io->device_component->c)->blocks;
}

static herd_view block(const herd_pass *io, herd_view m, int i) {
    return herd_cols(m, i * (m.cols / blocks_of(io)), m.cols / blocks_of(io));
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    herd_view w = ((const herd_weights *)state)->fast, x = herd_dense(p, io->x);
    for (int i = 0; i < blocks_of(io); i++)
        HERD_EMIT(p, gemm, .c = block(io, io->y, i), .a = block(io, x, i),
                  .b = block(io, herd_linear_part(w), i), .bias = block(io, herd_bias_part(w), i),
                  .scale = 1);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    herd_view w = ((const herd_weights *)state)->fast, dy = herd_dense(p, io->dy);
    for (int i = 0; i < blocks_of(io); i++)
        HERD_EMIT(p, gemm, .c = block(io, io->dx, i), .a = block(io, dy, i),
                  .b = block(io, herd_linear_part(w), i), .b_transposed = true, .scale = 1);
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    herd_view delta = ((const herd_weights *)state)->delta;
    herd_view x = herd_dense(p, io->x), dy = herd_dense(p, io->dy);
    for (int i = 0; i < blocks_of(io); i++)
        herd_learn_product(p, io, (herd_gradient_factor){herd_mix_of(block(io, x, i)), NULL},
                           (herd_gradient_factor){herd_mix_of(block(io, dy, i)), NULL},
                           block(io, herd_linear_part(delta), i));
    herd_learn_rows(p, io, NULL, io->dy, herd_bias_part(delta));
}

static const herd_math math = {.size = sizeof(herd_weights),
                               .bind = bind,
                               .forward = forward,
                               .backward = backward,
                               .learn = learn};

HERD_COMPONENT_TYPE(BlockAffine, self, fields, .flags = HERD_UPDATABLE,
                    .info = "input-dim output-dim rates num-blocks linear-params bias",
                    .init = init, .validate = validate, .math = &math);
