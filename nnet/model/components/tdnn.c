/* Tdnn: an affine function of several input frames, spliced in the order of their offsets. */
#include <stdlib.h>

#include "model/components/affine.h"
#include "model/descriptor.h"

typedef herd_affine self;

static const herd_field fields[] = {
    HERD_FIELD(self, offsets, .token = "<TimeOffsets>", .key = "time-offsets",
               .flags = HERD_REQUIRED),
    HERD_FIELD(self, linear, .token = "<LinearParams>", .label = "linear-params",
               .flags = HERD_PARAM),
    HERD_FIELD(self, bias, .token = "<BiasParams>", .label = "bias", .flags = HERD_PARAM),
    HERD_FIELD(self, orthonormal, .token = "<OrthonormalConstraint>",
               .key = "orthonormal-constraint"),
    HERD_FIELD(self, in.enabled, .token = "<UseNaturalGradient>", .key = "use-natural-gradient",
               .preset = true),
    HERD_FIELD(self, in.history, .token = "<NumSamplesHistory>", .key = "num-samples-history",
               .preset = 2000),
    HERD_FIELD(self, in.alpha, .token = "<Alpha>", .flags = HERD_OLD_FILES_ONLY),
    HERD_FIELD(self, in.alpha, .token = "<AlphaInOut>", .key = "alpha-in", .preset = 4,
               .flags = HERD_OPTIONAL),
    HERD_FIELD(self, out.alpha, .token = "", .preset = -1), /* Old files have one alpha for both. */
    HERD_FIELD(self, in.rank, .token = "<RankInOut>", .key = "rank-in", .preset = -1),
    HERD_FIELD(self, out.rank, .token = "", .key = "rank-out", .preset = -1),
    HERD_FIELD(self, in.update_period, .preset = 4),
};

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    self *a = (self *)c;
    a->out.alpha = herd_line_float(line, "alpha-out", 4);
    if (!a->offsets.n)
        herd_fail(cx, "time-offsets is empty");
    herd_affine_draw(a, line, rng, a->offsets.n, true);
    if (!herd_line_bool(line, "use-bias", true))
        a->bias = (herd_vec){0};
}

static void validate(herd_ctx *cx, herd_component *c) {
    self *a = (self *)c;
    if (!a->offsets.n || a->linear.cols % a->offsets.n) {
        herd_fail(cx, "%d columns cannot serve %d time offsets", a->linear.cols, a->offsets.n);
        return;
    }
    for (int i = 0; i < a->offsets.n && !herd_error(cx); i++) {
        int offset = a->offsets.v[i];
        if (llabs(offset) > HERD_MAX_SHIFT)
            herd_fail(cx, "the time offset %d is beyond %d", offset, HERD_MAX_SHIFT);
        for (int j = 0; j < i; j++)
            if (a->offsets.v[j] == offset)
                herd_fail(cx, "the time offset %d is repeated", offset);
    }
    c->input_dim = a->linear.cols / a->offsets.n;
    c->output_dim = a->linear.rows;
    if (a->bias.n)
        herd_expect_length(cx, "the length of the bias", a->bias.n, a->linear.rows);
    if (a->out.alpha < 0)
        a->out.alpha = a->in.alpha;
    herd_affine_validate_natural_gradient(cx, a);
}

static void describe(herd_text *text, const herd_component *c) {
    const self *a = (const self *)c;
    if (!a->bias.n)
        herd_text_printf(text, ", has-bias=false");
    if (!a->in.enabled)
        herd_text_printf(text, ", use-natural-gradient=false");
    else
        herd_text_printf(text,
                         ", rank-in=%d, rank-out=%d, num-samples-history=%g, update-period=%d"
                         ", alpha-in=%g, alpha-out=%g",
                         a->in.rank, a->out.rank, a->in.history, a->in.update_period, a->in.alpha,
                         a->out.alpha);
}

static int taps(const herd_component *c, int t, herd_tap *list, int capacity) {
    const self *a = (const self *)c;
    for (int i = 0; i < HERD_MIN(a->offsets.n, capacity); i++)
        list[i] = (herd_tap){t + a->offsets.v[i], false};
    return a->offsets.n;
}

HERD_COMPONENT_TYPE(
    Tdnn, self, fields, .flags = HERD_UPDATABLE,
    .info = "input-dim output-dim rates orthonormal-constraint? time-offsets linear-params "
            "bias? *",
    .init = init, .validate = validate, .describe = describe, .taps = taps,
    .math = &herd_spliced_affine_math);
