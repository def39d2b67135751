/* ScaleAndOffset: y = x * scales + offsets, with the same values for every block of the input. */
#include "model/components/common.h"

typedef struct {
    herd_updatable base;
    herd_vec scales, offsets;             /* As long as a block. */
    herd_natural_gradient_config natural; /* The settings for both the scales and the offsets. */
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, scales, .token = "<Scales>", .label = "scales", .flags = HERD_PARAM),
    HERD_FIELD(self, offsets, .token = "<Offsets>", .label = "offsets", .flags = HERD_PARAM),
    HERD_FIELD(self, natural.enabled, .token = "<UseNaturalGradient>",
               .key = "use-natural-gradient", .preset = true),
    HERD_FIELD(self, natural.rank, .token = "<Rank>", .key = "rank", .preset = 20,
               .flags = HERD_POSITIVE),
    /* Kaldi uses this period, history and alpha for any such component that it reads from a
     * file. */
    HERD_FIELD(self, natural.update_period, .preset = 1),
    HERD_FIELD(self, natural.history, .preset = 2000),
    HERD_FIELD(self, natural.alpha, .preset = 4),
};

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    self *s = (self *)c;
    int block = herd_line_dim(line, herd_line_has(line, "block-dim") ? "block-dim" : "dim");
    s->scales = herd_random_vec(cx, rng, block, 1, 0);
    s->offsets = herd_vec_new(cx, block);
}

static void validate(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    if (!s->scales.n || c->input_dim % s->scales.n)
        herd_fail(cx, "block-dim is %d, which does not divide the dimension %d", s->scales.n,
                  c->input_dim);
    herd_expect_length(cx, "the number of offsets", s->offsets.n, s->scales.n);
}

static void describe(herd_text *text, const herd_component *c) {
    int block = ((const self *)c)->scales.n;
    if (block != c->input_dim)
        herd_text_printf(text, ", block-size=%d", block);
}

enum { SCALES, OFFSETS, ROWS };

typedef struct {
    herd_weights w;
    herd_preconditioner *natural[ROWS];
} bound;

static void bind(herd_binder *b, herd_component *c, void *state) {
    const self *s = (self *)c;
    bound *d = state;
    d->w = herd_bind_weights(b, ROWS, s->scales.n);
    for (int row = 0; row < ROWS; row++) {
        herd_link_weights(b, herd_rows(d->w.value, row, 1),
                          herd_vec_as_row(row == SCALES ? s->scales : s->offsets), false);
        d->natural[row] = herd_bind_natural_gradient(b, s->scales.n, s->natural);
    }
}

static void apply(herd_program *p, herd_view w, herd_view to, herd_mix from, bool offset) {
    herd_view y = herd_reshape_begin(p, to, w.cols);
    HERD_EMIT(p, scale_cols, .y = y, .x = herd_reshaped(p, from, w.cols),
              .scale = herd_rows(w, SCALES, 1),
              .offset = offset ? herd_rows(w, OFFSETS, 1) : (herd_view){0});
    herd_reshape_end(p, to, y);
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    apply(p, ((const bound *)state)->w.value, io->y, io->x, true);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    apply(p, ((const bound *)state)->w.value, io->dx, io->dy, false);
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    herd_mix dy = herd_reshaped(p, io->dy, d->w.value.cols);
    herd_view products = herd_scratch(p, dy.rows, dy.cols);
    HERD_EMIT(p, multiply, .y = products, .a = herd_reshaped(p, io->x, dy.cols), .b = dy);
    herd_learn_rows(p, io, d->natural[SCALES], herd_mix_of(products),
                    herd_rows(d->w.delta, SCALES, 1));
    herd_learn_rows(p, io, d->natural[OFFSETS], dy, herd_rows(d->w.delta, OFFSETS, 1));
}

static const herd_math math = {
    .size = sizeof(bound), .bind = bind, .forward = forward, .backward = backward, .learn = learn};

HERD_COMPONENT_TYPE(ScaleAndOffset, self, fields, .flags = HERD_UPDATABLE,
                    .info = "input-dim output-dim rates rank * scales offsets", .init = init,
                    .validate = validate, .describe = describe, .math = &math);
