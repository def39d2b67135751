/* Dropout zeroes random elements or frames, without rescaling the rest. */
#include "model/components/common.h"

typedef struct {
    herd_component base;
    float proportion;
    bool per_frame;
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, proportion, .token = "<DropoutProportion>", .key = "dropout-proportion",
               .flags = HERD_REQUIRED | HERD_DROPOUT | HERD_FRACTION),
    HERD_FIELD(self, per_frame, .token = "<DropoutPerFrame>", .key = "dropout-per-frame",
               .flags = HERD_OPTIONAL),
    HERD_FIELD(self, base.test_mode, .token = "<TestMode>", .key = "test-mode",
               .flags = HERD_OPTIONAL),
};

static void mask(herd_program *p, const herd_pass *io, herd_view to, herd_mix from) {
    const self *s = (const self *)io->device_component->c;
    if (s->base.test_mode)
        HERD_EMIT(p, gather, .y = to, .x = herd_mix_scaled(from, 1 - s->proportion));
    else
        HERD_EMIT(p, dropout, .y = to, .x = from, .proportion = io->device_component->dropout,
                  .rng_key = io->rng_key, .first_row = io->first * io->sequences,
                  .whole_rows = s->per_frame);
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    mask(p, io, io->y, io->x);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    mask(p, io, io->dx, io->dy);
}

static const herd_math math = {.forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(Dropout, self, fields, .flags = HERD_RANDOM,
                    .info = "dim dropout-proportion dropout-per-frame", .math = &math);
