/* DropoutMask makes a random mask for another component to apply. It reads no input. */
#include "model/components/common.h"

typedef struct {
    herd_component base;
    float proportion;
    bool continuous;
} self;

static const herd_field fields[] = {
    HERD_FIELD(self, base.input_dim, .preset = -1),
    HERD_FIELD(self, base.output_dim, .token = "<OutputDim>", .key = "output-dim",
               .flags = HERD_REQUIRED | HERD_POSITIVE),
    HERD_FIELD(self, proportion, .token = "<DropoutProportion>", .key = "dropout-proportion",
               .preset = 0.5, .flags = HERD_DROPOUT | HERD_FRACTION),
    HERD_FIELD(self, base.test_mode, .token = "<TestMode>", .key = "test-mode",
               .flags = HERD_OPTIONAL),
    HERD_FIELD(self, continuous, .token = "<Continuous>", .key = "continuous", .flags = HERD_BARE),
};

static int taps(const herd_component *c, int t, herd_tap *list, int capacity) {
    (void)c, (void)t, (void)list, (void)capacity;
    return 0;
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    const self *s = (const self *)io->device_component->c;
    herd_view y = io->y;
    /* Masks this narrow are for an LSTM's gates, of which the first two must not close at once. */
    herd_mask_form binary = y.cols == 2 || y.cols == 3 ? HERD_MASK_COUPLED : HERD_MASK_PLAIN;
    if (s->base.test_mode)
        HERD_EMIT(p, gather, .y = y,
                  .x = herd_mix_constant(y.rows, y.cols, s->continuous ? 1 : 1 - s->proportion));
    else
        HERD_EMIT(p, draw_mask, .y = y, .proportion = io->device_component->dropout,
                  .rng_key = io->rng_key, .form = s->continuous ? HERD_MASK_CONTINUOUS : binary,
                  .first_row = io->first * io->sequences, .block = y.cols);
}

static const herd_math math = {.forward = forward};

HERD_COMPONENT_TYPE(DropoutMask, self, fields, .flags = HERD_RANDOM,
                    .info = "output-dim dropout-proportion continuous?", .taps = taps,
                    .math = &math);
