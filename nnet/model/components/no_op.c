/* NoOp copies its input, and may scale the derivative. */
#include "model/components/common.h"

typedef struct {
    herd_component base;
    float backprop_scale;
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_DROPPED(herd_vec, "<ValueAvg>"),
    HERD_DROPPED(herd_vec, "<DerivAvg>"),
    HERD_DROPPED(double, "<Count>"),
    HERD_DROPPED(herd_vec, "<OderivRms>"),
    HERD_DROPPED(double, "<OderivCount>"),
    HERD_DROPPED(double, "<NumDimsSelfRepaired>"),
    HERD_DROPPED(double, "<NumDimsProcessed>"),
    HERD_FIELD(self, backprop_scale, .token = "<BackpropScale>", .key = "backprop-scale",
               .preset = 1, .flags = HERD_OPTIONAL),
};

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    HERD_EMIT(p, gather, .y = io->y, .x = io->x);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    const self *s = (const self *)io->device_component->c;
    HERD_EMIT(p, gather, .y = io->dx, .x = herd_mix_scaled(io->dy, s->backprop_scale));
}

static const herd_math math = {.forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(NoOp, self, fields, .info = "dim backprop-scale?", .math = &math);
