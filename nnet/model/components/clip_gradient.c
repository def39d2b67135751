/* ClipGradient copies its input, and clips the derivative: each row's norm, or each element. */
#include "model/components/common.h"

typedef struct {
    herd_component base;
    float threshold;
    bool by_norm;
    /* Self-repair pulls the input towards the target, once the share of clipped rows is above the
     * proportion. */
    float self_repair_proportion, self_repair_target, self_repair_scale;
    double clipped, count, repairs, passes;
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, threshold, .token = "<ClippingThreshold>", .key = "clipping-threshold",
               .preset = 15, .flags = HERD_NOT_NEGATIVE),
    HERD_FIELD(self, by_norm, .token = "<NormBasedClipping>", .key = "norm-based-clipping"),
    HERD_FIELD(self, self_repair_proportion, .token = "<SelfRepairClippedProportionThreshold>",
               .key = "self-repair-clipped-proportion-threshold", .preset = 1,
               .flags = HERD_OPTIONAL | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, self_repair_target, .token = "<SelfRepairTarget>", .key = "self-repair-target",
               .flags = HERD_OPTIONAL | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, self_repair_scale, .token = "<SelfRepairScale>", .key = "self-repair-scale",
               .flags = HERD_OPTIONAL | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, clipped, .token = "<NumElementsClipped>", .flags = HERD_STAT | HERD_INTEGER),
    HERD_FIELD(self, count, .token = "<NumElementsProcessed>", .flags = HERD_STAT | HERD_INTEGER),
    HERD_FIELD(self, repairs, .token = "<NumSelfRepaired>",
               .flags = HERD_STAT | HERD_INTEGER | HERD_OPTIONAL),
    HERD_FIELD(self, passes, .token = "<NumBackpropped>",
               .flags = HERD_STAT | HERD_INTEGER | HERD_OPTIONAL),
};

/* The presets are those of old files, which have no self-repair. A new component has it. */
static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    (void)cx, (void)rng;
    self *s = (self *)c;
    s->self_repair_proportion =
        herd_line_float(line, "self-repair-clipped-proportion-threshold", 0.01F);
    s->self_repair_scale = herd_line_float(line, "self-repair-scale", 1);
}

static void describe(herd_text *text, const herd_component *c) {
    const self *s = (const self *)c;
    herd_text_printf(text, ", clipped-proportion=%g", s->count > 0 ? s->clipped / s->count : 0);
    if (s->self_repair_scale != 0)
        herd_text_printf(text,
                         ", self-repair-clipped-proportion-threshold=%g, self-repair-target=%g"
                         ", self-repair-scale=%g",
                         s->self_repair_proportion, s->self_repair_target, s->self_repair_scale);
}

#define SELF_REPAIR_CHANCE 0.5F

static void bind(herd_binder *b, herd_component *c, void *state) {
    self *s = (self *)c;
    herd_view stats = *(herd_view *)state = herd_bind_stats(b, 1, HERD_CLIP_STATS).sums;
    herd_link_count(b, herd_cols(stats, HERD_CLIP_ROWS, 1), &s->count);
    herd_link_count(b, herd_cols(stats, HERD_CLIP_CLIPPED, 1), &s->clipped);
    herd_link_count(b, herd_cols(stats, HERD_CLIP_PASSES, 1), &s->passes);
    herd_link_count(b, herd_cols(stats, HERD_CLIP_REPAIRS, 1), &s->repairs);
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    HERD_EMIT(p, gather, .y = io->y, .x = io->x);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    const self *s = (const self *)io->device_component->c;
    herd_view row_stats = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, io->dx.rows, HERD_ROW_STATS);
    HERD_EMIT(p, clip, .dx = io->dx, .row_stats = row_stats, .x = io->x, .dy = io->dy,
              .threshold = s->threshold, .target = s->self_repair_target, .by_norm = s->by_norm);
    /* Each step of a recurrence has its own random draw. */
    herd_rng_key rng_key = {io->rng_key.control, herd_hash(io->rng_key.salt) + io->first};
    if (s->threshold > 0 && !io->device_component->plain)
        HERD_EMIT(p, clip_repair, .dx = io->dx, .stats = *(const herd_view *)state,
                  .row_stats = row_stats,
                  .factors = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, 2), .x = io->x,
                  .target = s->self_repair_target, .proportion = s->self_repair_proportion,
                  .scale = s->self_repair_scale, .chance = SELF_REPAIR_CHANCE,
                  .by_norm = s->by_norm, .rng_key = rng_key);
}

static const herd_math math = {
    .size = sizeof(herd_view), .bind = bind, .forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(ClipGradient, self, fields,
                    .info = "dim norm-based-clipping clipping-threshold *", .init = init,
                    .describe = describe, .math = &math);
