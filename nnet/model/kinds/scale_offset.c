/* y = x * scales + offsets, with the same values for every block of the input. */
#include "model/kinds/kind.h"

typedef struct {
    herd_updatable base;
    herd_vec scales, offsets; /* As long as a block. */
    herd_natural natural;     /* For each of the two. */
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, scales, .token = "<Scales>", .label = "scales", .flags = HERD_PARAM),
    HERD_FIELD(self, offsets, .token = "<Offsets>", .label = "offsets", .flags = HERD_PARAM),
    HERD_FIELD(self, natural.enabled, .token = "<UseNaturalGradient>",
               .key = "use-natural-gradient", .preset = true),
    HERD_FIELD(self, natural.rank, .token = "<Rank>", .key = "rank", .preset = 20,
               .flags = HERD_POSITIVE),
    /* These three are what Kaldi uses for any such component that it has read from a file. */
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

static void settle(herd_ctx *cx, herd_component *c) {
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

HERD_KIND(ScaleAndOffset, self, fields, .flags = HERD_UPDATABLE,
          .info = "input-dim output-dim rates rank * scales offsets", .init = init,
          .settle = settle, .describe = describe);
