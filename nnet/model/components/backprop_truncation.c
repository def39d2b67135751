/* BackpropTruncation scales a recurrence, and clips and zeroes the derivatives that flow back
 * through it. */
#include "model/components/common.h"
#include "model/components/lstm_layer.h"

typedef struct {
    herd_component base;
    float scale, clipping_threshold, zeroing_threshold;
    int zeroing_interval, recurrence_interval;
    double clipped, zeroed, count, boundaries;
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, scale, .token = "<Scale>", .key = "scale", .preset = 1,
               .flags = HERD_OPTIONAL | HERD_POSITIVE),
    HERD_FIELD(self, clipping_threshold, .token = "<ClippingThreshold>",
               .key = "clipping-threshold", .preset = 30, .flags = HERD_NOT_NEGATIVE),
    HERD_FIELD(self, zeroing_threshold, .token = "<ZeroingThreshold>", .key = "zeroing-threshold",
               .preset = 15, .flags = HERD_NOT_NEGATIVE),
    HERD_FIELD(self, zeroing_interval, .token = "<ZeroingInterval>", .key = "zeroing-interval",
               .preset = 20, .flags = HERD_POSITIVE),
    HERD_FIELD(self, recurrence_interval, .token = "<RecurrenceInterval>",
               .key = "recurrence-interval", .preset = 1, .flags = HERD_POSITIVE),
    HERD_FIELD(self, clipped, .token = "<NumElementsClipped>", .flags = HERD_STAT),
    HERD_FIELD(self, zeroed, .token = "<NumElementsZeroed>", .flags = HERD_STAT),
    HERD_FIELD(self, count, .token = "<NumElementsProcessed>", .flags = HERD_STAT),
    HERD_FIELD(self, boundaries, .token = "<NumZeroingBoundaries>", .flags = HERD_STAT),
};

static void describe(herd_text *text, const herd_component *c) {
    const self *s = (const self *)c;
    herd_text_printf(
        text, ", count=%.3g, recurrence-interval=%d, clipping-threshold=%g, clipped-proportion=%g",
        s->count, s->recurrence_interval, s->clipping_threshold,
        s->count > 0 ? s->clipped / s->count : 0);
    herd_text_printf(text,
                     ", zeroing-threshold=%g, zeroing-interval=%d, zeroed-proportion=%g"
                     ", count-zeroing-boundaries=%.0f",
                     s->zeroing_threshold, s->zeroing_interval,
                     s->boundaries > 0 ? s->zeroed / s->boundaries : 0, trunc(s->boundaries) + 0.0);
}

typedef struct {
    herd_view stats, tally;
} bound;

static void bind(herd_binder *b, herd_component *c, void *state) {
    self *s = (self *)c;
    bound *d = state;
    d->stats = herd_bind_stats(b, 1, HERD_ROW_TALLIES).sums;
    d->tally = herd_bind_memory(b, HERD_I32, 1, HERD_ROW_TALLIES);
    herd_link_count(b, herd_cols(d->stats, HERD_ROWS_SEEN, 1), &s->count);
    herd_link_count(b, herd_cols(d->stats, HERD_ROWS_CLIPPED, 1), &s->clipped);
    herd_link_count(b, herd_cols(d->stats, HERD_ROWS_AT_BOUNDARY, 1), &s->boundaries);
    herd_link_count(b, herd_cols(d->stats, HERD_ROWS_ZEROED, 1), &s->zeroed);
}

static float scale_of(const herd_component *c) {
    return ((const self *)c)->scale;
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    const self *s = (const self *)io->device_component->c;
    HERD_EMIT(p, gather, .y = io->y, .x = herd_mix_scaled(io->x, s->scale));
}

static float threshold(float setting) {
    return setting > 0 ? setting : 1e10F;
}

herd_truncate_op herd_truncation_of(herd_program *p, const herd_pass *io) {
    const self *s = (const self *)io->device_component->c;
    return (herd_truncate_op){.dx = io->dx,
                              .dy = io->dy,
                              .tally = ((const bound *)io->device_component->state)->tally,
                              .times = herd_pass_times(p, io),
                              .scale = s->scale,
                              .clip = threshold(s->clipping_threshold),
                              .zero = threshold(s->zeroing_threshold),
                              .interval = s->zeroing_interval,
                              .delay = s->recurrence_interval};
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    herd_truncate_op op = herd_truncation_of(p, io);
    herd_emit(p, HERD_OP_truncate, &op);
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    (void)io;
    const bound *d = state;
    HERD_EMIT(p, take_tally, .stats = d->stats, .tally = d->tally);
}

const herd_math herd_truncation_math = {.size = sizeof(bound),
                                        .flags = HERD_WHOLE,
                                        .bind = bind,
                                        .scale = scale_of,
                                        .forward = forward,
                                        .backward = backward,
                                        .learn = learn};

HERD_COMPONENT_TYPE(BackpropTruncation, self, fields, .info = "dim scale *", .describe = describe,
                    .math = &herd_truncation_math);
