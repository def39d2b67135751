/* SpecAugmentTimeMask zeroes random runs of frames. */
#include "model/components/common.h"

typedef struct {
    herd_component base;
    float zeroed_proportion;
    int max_frames;
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, zeroed_proportion, .token = "<ZeroedProportion>", .key = "zeroed-proportion",
               .preset = 0.25, .flags = HERD_FRACTION),
    HERD_FIELD(self, max_frames, .token = "<TimeMaskMaxFrames>", .key = "time-mask-max-frames",
               .preset = 10, .flags = HERD_POSITIVE),
    HERD_FIELD(self, base.test_mode, .token = "<TestMode>", .flags = HERD_BARE),
};

static void apply(herd_program *p, const herd_pass *io, herd_view to, herd_mix from) {
    const self *s = (const self *)io->device_component->c;
    float share = s->zeroed_proportion;
    if (s->base.test_mode || share == 0) {
        HERD_EMIT(p, gather, .y = to, .x = from);
        return;
    }
    herd_view mask = herd_scratch(p, to.rows, to.cols);
    float longest_gap = (float)s->max_frames * (1 - share) / share;
    HERD_EMIT(p, draw_mask, .y = mask, .rng_key = io->rng_key, .form = HERD_MASK_RUNS,
              .first_row = io->first * io->sequences, .block = 1, .sequences = io->sequences,
              .longest = s->max_frames, .longest_gap = (int)fminf(fmaxf(longest_gap, 1), 1e9F),
              .gap_first = share);
    HERD_EMIT(p, multiply, .y = to, .a = from, .b = herd_mix_of(mask));
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    apply(p, io, io->y, io->x);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    apply(p, io, io->dx, io->dy);
}

static const herd_math math = {.forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(SpecAugmentTimeMask, self, fields, .flags = HERD_RANDOM,
                    .info = "dim zeroed-proportion time-mask-max-frames", .math = &math);
