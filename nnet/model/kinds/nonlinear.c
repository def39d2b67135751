/* Functions without parameters that keep statistics of their values and derivatives. */
#include "model/kinds/kind.h"

/* A self-repair threshold that leaves the choice to the kind. */
#define UNSET (-1000)

typedef struct {
    herd_component base;
    int block_dim;
    herd_dvec value_sum, deriv_sum, oderiv_sumsq; /* Each is empty until it has seen data. */
    double count, oderiv_count, dims_repaired, dims_processed;
    float repair_lower, repair_upper, repair_scale;
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, block_dim, .token = "<BlockDim>", .key = "block-dim",
               .flags = HERD_BLOCK | HERD_UNLESS_PRESET),
    HERD_FIELD(self, value_sum, .token = "<ValueAvg>", .flags = HERD_STAT),
    HERD_FIELD(self, deriv_sum, .token = "<DerivAvg>", .flags = HERD_STAT),
    HERD_FIELD(self, count, .token = "<Count>", .flags = HERD_STAT),
    HERD_FIELD(self, oderiv_sumsq, .token = "<OderivRms>", .flags = HERD_STAT | HERD_OPTIONAL),
    HERD_FIELD(self, oderiv_count, .token = "<OderivCount>", .flags = HERD_STAT | HERD_OPTIONAL),
    HERD_FIELD(self, dims_repaired, .token = "<NumDimsSelfRepaired>",
               .flags = HERD_STAT | HERD_OPTIONAL),
    HERD_FIELD(self, dims_processed, .token = "<NumDimsProcessed>",
               .flags = HERD_STAT | HERD_OPTIONAL),
    HERD_FIELD(self, repair_lower, .token = "<SelfRepairLowerThreshold>",
               .key = "self-repair-lower-threshold", .preset = UNSET, .flags = HERD_UNLESS_PRESET),
    HERD_FIELD(self, repair_upper, .token = "<SelfRepairUpperThreshold>",
               .key = "self-repair-upper-threshold", .preset = UNSET, .flags = HERD_UNLESS_PRESET),
    HERD_FIELD(self, repair_scale, .token = "<SelfRepairScale>", .key = "self-repair-scale",
               .flags = HERD_UNLESS_PRESET),
};

static void settle(herd_ctx *cx, herd_component *c) {
    HERD_EACH_FIELD (field, c) {
        int length = herd_field_doubles(c, field).n;
        if (field->type == HERD_FIELD_DVEC && length)
            herd_expect_length(cx, "the length of its statistics", length, c->input_dim);
    }
}

static void unpack(herd_component *c) {
    self *s = (self *)c;
    herd_averages_to_sums(s->value_sum, s->count);
    herd_averages_to_sums(s->deriv_sum, s->count);
    HERD_EACH (rms, s->oderiv_sumsq)
        *rms *= *rms;
    herd_averages_to_sums(s->oderiv_sumsq, s->oderiv_count);
}

static void pack(herd_component *c) {
    self *s = (self *)c;
    herd_sums_to_averages(s->value_sum, s->count);
    herd_sums_to_averages(s->deriv_sum, s->count);
    herd_sums_to_averages(s->oderiv_sumsq, s->oderiv_count);
    HERD_EACH (square, s->oderiv_sumsq)
        *square = *square < 0 ? 0 : sqrt(*square);
}

static void describe(herd_text *text, const herd_component *c) {
    const self *s = (const self *)herd_component_packed(text->cx, c);
    if (s->count > 0 && s->value_sum.n) {
        herd_text_printf(text, ", count=%.3g, self-repaired-proportion=%g", s->count,
                         s->dims_processed > 0 ? s->dims_repaired / s->dims_processed : 0);
        herd_describe_spread(text, "value-avg", s->value_sum, 1);
        if (s->deriv_sum.n)
            herd_describe_spread(text, "deriv-avg", s->deriv_sum, 1);
    }
    if (s->oderiv_count > 0 && s->oderiv_sumsq.n) {
        herd_describe_spread(text, "oderiv-rms", s->oderiv_sumsq, 1);
        herd_text_printf(text, ", oderiv-count=%g", s->oderiv_count);
    }
}

#define NONLINEAR \
    .info = "dim block-dim? self-repair-lower-threshold? self-repair-upper-threshold? " \
            "self-repair-scale? *", \
    .settle = settle, .unpack = unpack, .pack = pack, .describe = describe

HERD_KIND(RectifiedLinear, self, fields, NONLINEAR);
HERD_KIND(Sigmoid, self, fields, NONLINEAR);
HERD_KIND(Tanh, self, fields, NONLINEAR);
HERD_KIND(LogSoftmax, self, fields, NONLINEAR);
