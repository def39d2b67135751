/* Scales a recurrence, and clips and zeroes the derivatives that flow back through it. */
#include "model/kinds/kind.h"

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

HERD_KIND(BackpropTruncation, self, fields, .info = "dim scale *", .describe = describe);
