/* RectifiedLinear, Sigmoid, Tanh, Softmax and LogSoftmax: functions without parameters that keep
 * statistics of their values and derivatives.
 *
 * The first three have self-repair. `prepare_self_repair` marks the units whose mean derivative is
 * outside the thresholds, and `backward` adds a term to their derivative that draws them back. */
#include "model/components/common.h"

/* A self-repair threshold that leaves the choice to the type. */
#define UNSET (-1000)

typedef struct {
    herd_component base;
    int block_dim;
    herd_dvec value_sum, deriv_sum, oderiv_sumsq; /* Each is empty until it has seen data. */
    double count, oderiv_count, dims_repaired, dims_processed;
    float self_repair_lower, self_repair_upper, self_repair_scale;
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
    HERD_FIELD(self, self_repair_lower, .token = "<SelfRepairLowerThreshold>",
               .key = "self-repair-lower-threshold", .preset = UNSET, .flags = HERD_UNLESS_PRESET),
    HERD_FIELD(self, self_repair_upper, .token = "<SelfRepairUpperThreshold>",
               .key = "self-repair-upper-threshold", .preset = UNSET, .flags = HERD_UNLESS_PRESET),
    HERD_FIELD(self, self_repair_scale, .token = "<SelfRepairScale>", .key = "self-repair-scale",
               .flags = HERD_UNLESS_PRESET),
};

static void validate(herd_ctx *cx, herd_component *c) {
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
    const self *s = (const self *)herd_component_as_stored(text->cx, c);
    if (s->count > 0 && s->value_sum.n) {
        herd_text_printf(text, ", count=%.3g, self-repaired-proportion=%g", s->count,
                         s->dims_processed > 0 ? s->dims_repaired / s->dims_processed : 0);
        herd_describe_percentiles(text, "value-avg", s->value_sum, 1);
        if (s->deriv_sum.n)
            herd_describe_percentiles(text, "deriv-avg", s->deriv_sum, 1);
    }
    if (s->oderiv_count > 0 && s->oderiv_sumsq.n) {
        herd_describe_percentiles(text, "oderiv-rms", s->oderiv_sumsq, 1);
        herd_text_printf(text, ", oderiv-count=%g", s->oderiv_count);
    }
}

/* The rows of the statistics: those of the values, of the output derivative, and of self-repair. */
enum {
    SQUARES = HERD_VALUE_STATS,
    SELF_REPAIR_COUNTS = SQUARES + HERD_SQUARE_STATS,
    STATS = SELF_REPAIR_COUNTS + 2
};

/* As in Kaldi, statistics and self-repair use only these shares of the minibatches, to save time.
 * Self-repair is made stronger to make up for it. */
#define VALUE_CHANCE 0.5F
#define SQUARE_CHANCE 0.75F
#define SELF_REPAIR_CHANCE 0.5F

typedef struct {
    herd_view stats, repair_sign;
    herd_activation f;
} bound;

static void bind(herd_binder *b, herd_component *c, void *state) {
    self *s = (self *)c;
    bound *d = state;
    d->stats = herd_bind_stats(b, STATS, c->input_dim).sums;
    d->repair_sign = herd_bind_memory(b, HERD_F32, 1, c->input_dim);
    d->f = c->type == &herd_type_Sigmoid ? HERD_SIGMOID
           : c->type == &herd_type_Tanh  ? HERD_TANH
                                         : HERD_RELU;
    herd_link_count(b, herd_rows(d->stats, HERD_STAT_COUNT, 1), &s->count);
    herd_link_sums(b, herd_rows(d->stats, HERD_STAT_VALUE, 1), &s->value_sum);
    if (c->type != &herd_type_Softmax)
        herd_link_sums(b, herd_rows(d->stats, HERD_STAT_SLOPE, 1), &s->deriv_sum);
    herd_link_count(b, herd_rows(d->stats, SQUARES + HERD_STAT_COUNT, 1), &s->oderiv_count);
    herd_link_sums(b, herd_rows(d->stats, SQUARES + HERD_STAT_SQUARES, 1), &s->oderiv_sumsq);
    herd_link_total(b, herd_rows(d->stats, SELF_REPAIR_COUNTS, 1), &s->dims_processed);
    herd_link_total(b, herd_rows(d->stats, SELF_REPAIR_COUNTS + 1, 1), &s->dims_repaired);
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    HERD_EMIT(p, activate, .y = io->y, .x = io->x, .f = ((const bound *)state)->f);
}

static void observe(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    HERD_EMIT(p, value_stats, .stats = herd_rows(d->stats, 0, HERD_VALUE_STATS),
              .y = herd_mix_of(io->y), .f = d->f, .rng_key = io->rng_key,
              .chance = io->device_component->c->type == &herd_type_Softmax ? 1 : VALUE_CHANCE);
}

static float self_repair_scale(const herd_device_component *device_component) {
    return device_component->plain
               ? 0
               : ((const self *)device_component->c)->self_repair_scale / SELF_REPAIR_CHANCE;
}

static void prepare_self_repair(herd_program *p, const void *state, const herd_pass *io) {
    static const float usual_lower[] = {
        [HERD_RELU] = 0.05F, [HERD_SIGMOID] = 0.05F, [HERD_TANH] = 0.2F};
    const bound *d = state;
    const self *s = (const self *)io->device_component->c;
    bool relu = d->f == HERD_RELU;
    float upper = s->self_repair_upper == UNSET ? 0.95F : s->self_repair_upper;
    if (self_repair_scale(io->device_component) != 0)
        HERD_EMIT(p, self_repair_mask, .repair_sign = d->repair_sign,
                  .tally = herd_rows(d->stats, SELF_REPAIR_COUNTS, 2),
                  .slopes = herd_rows(d->stats, HERD_STAT_SLOPE, 1),
                  .count = herd_rows(d->stats, HERD_STAT_COUNT, 1),
                  .low = {s->self_repair_lower == UNSET ? usual_lower[d->f] : s->self_repair_lower},
                  .high = relu ? upper : INFINITY, .chance = SELF_REPAIR_CHANCE,
                  .block = relu ? s->block_dim : d->repair_sign.cols, .tally_always = !relu,
                  .rng_key = herd_pass_rng_key(io, 1));
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    HERD_EMIT(p, activate_back, .dx = io->dx, .y = io->y, .dy = io->dy, .f = d->f,
              .repair_sign = d->repair_sign, .repair = self_repair_scale(io->device_component));
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    HERD_EMIT(p, square_stats,
              .stats = herd_rows(((const bound *)state)->stats, SQUARES, HERD_SQUARE_STATS),
              .dy = io->dy, .rng_key = herd_pass_rng_key(io, 2), .chance = SQUARE_CHANCE);
}

static const herd_math math = {.size = sizeof(bound),
                               .bind = bind,
                               .forward = forward,
                               .observe = observe,
                               .prepare = prepare_self_repair,
                               .backward = backward,
                               .learn = learn};

static void log_softmax_forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    HERD_EMIT(p, log_softmax, .y = io->y, .x = io->x);
}

static void log_softmax_backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    HERD_EMIT(p, log_softmax_back, .dx = io->dx, .y = io->y, .dy = io->dy);
}

static const herd_math log_softmax_math = {.size = sizeof(bound),
                                           .bind = bind,
                                           .forward = log_softmax_forward,
                                           .backward = log_softmax_backward,
                                           .learn = learn};

static void softmax_forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    HERD_EMIT(p, softmax, .y = io->y, .x = io->x);
}

static void softmax_backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    HERD_EMIT(p, softmax_back, .dx = io->dx, .y = io->y, .dy = io->dy);
}

static const herd_math softmax_math = {.size = sizeof(bound),
                                       .bind = bind,
                                       .forward = softmax_forward,
                                       .observe = observe,
                                       .backward = softmax_backward,
                                       .learn = learn};

#define NONLINEAR \
    .info = "dim block-dim? self-repair-lower-threshold? self-repair-upper-threshold? " \
            "self-repair-scale? *", \
    .validate = validate, .unpack = unpack, .pack = pack, .describe = describe

HERD_COMPONENT_TYPE(RectifiedLinear, self, fields, NONLINEAR, .math = &math);
HERD_COMPONENT_TYPE(Sigmoid, self, fields, NONLINEAR, .math = &math);
HERD_COMPONENT_TYPE(Tanh, self, fields, NONLINEAR, .math = &math);
HERD_COMPONENT_TYPE(Softmax, self, fields, NONLINEAR, .math = &softmax_math);
HERD_COMPONENT_TYPE(LogSoftmax, self, fields, NONLINEAR, .math = &log_softmax_math);
