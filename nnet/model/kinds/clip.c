/* Copies its input, and clips the derivative: each row's norm, or each element. */
#include "model/kinds/kind.h"

typedef struct {
    herd_component base;
    float threshold;
    bool by_norm;
    /* Repair pulls the input towards the target once a larger share of rows has been clipped. */
    float repair_proportion, repair_target, repair_scale;
    double clipped, count, repairs, passes;
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, threshold, .token = "<ClippingThreshold>", .key = "clipping-threshold",
               .preset = 15, .flags = HERD_NOT_NEGATIVE),
    HERD_FIELD(self, by_norm, .token = "<NormBasedClipping>", .key = "norm-based-clipping"),
    HERD_FIELD(self, repair_proportion, .token = "<SelfRepairClippedProportionThreshold>",
               .key = "self-repair-clipped-proportion-threshold", .preset = 1,
               .flags = HERD_OPTIONAL | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, repair_target, .token = "<SelfRepairTarget>", .key = "self-repair-target",
               .flags = HERD_OPTIONAL | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, repair_scale, .token = "<SelfRepairScale>", .key = "self-repair-scale",
               .flags = HERD_OPTIONAL | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, clipped, .token = "<NumElementsClipped>", .flags = HERD_STAT | HERD_INTEGER),
    HERD_FIELD(self, count, .token = "<NumElementsProcessed>", .flags = HERD_STAT | HERD_INTEGER),
    HERD_FIELD(self, repairs, .token = "<NumSelfRepaired>",
               .flags = HERD_STAT | HERD_INTEGER | HERD_OPTIONAL),
    HERD_FIELD(self, passes, .token = "<NumBackpropped>",
               .flags = HERD_STAT | HERD_INTEGER | HERD_OPTIONAL),
};

/* The presets are those of old files, which have no repair. A new component has it. */
static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    (void)cx, (void)rng;
    self *s = (self *)c;
    s->repair_proportion = herd_line_float(line, "self-repair-clipped-proportion-threshold", 0.01F);
    s->repair_scale = herd_line_float(line, "self-repair-scale", 1);
}

static void describe(herd_text *text, const herd_component *c) {
    const self *s = (const self *)c;
    herd_text_printf(text, ", clipped-proportion=%g", s->count > 0 ? s->clipped / s->count : 0);
    if (s->repair_scale != 0)
        herd_text_printf(text,
                         ", self-repair-clipped-proportion-threshold=%g, self-repair-target=%g"
                         ", self-repair-scale=%g",
                         s->repair_proportion, s->repair_target, s->repair_scale);
}

HERD_KIND(ClipGradient, self, fields, .info = "dim norm-based-clipping clipping-threshold *",
          .init = init, .describe = describe);
