/* GeneralDropout: dropout whose mask is shared over time and over blocks, or SpecAugment's
 * frequency mask. */
#include "model/components/common.h"

typedef struct {
    herd_component base;
    int block_dim, time_period; /* A period of 0 gives one mask for the whole sequence. */
    float proportion;
    float specaugment_proportion; /* If not 0, the mask zeroes bands of up to this share. */
    int specaugment_regions;
    bool continuous;
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, block_dim, .token = "<BlockDim>", .key = "block-dim", .flags = HERD_BLOCK),
    HERD_FIELD(self, time_period, .token = "<TimePeriod>", .key = "time-period",
               .flags = HERD_NOT_NEGATIVE),
    HERD_FIELD(self, proportion, .token = "<DropoutProportion>", .key = "dropout-proportion",
               .preset = 0.5, .flags = HERD_DROPOUT | HERD_FRACTION),
    HERD_FIELD(self, specaugment_proportion, .token = "<SpecAugmentMaxProportion>",
               .key = "specaugment-max-proportion", .flags = HERD_UNLESS_PRESET | HERD_FRACTION),
    HERD_FIELD(self, specaugment_regions, .token = "<SpecAugmentMaxRegions>",
               .key = "specaugment-max-regions", .preset = 1,
               .flags = HERD_UNLESS_PRESET | HERD_POSITIVE),
    HERD_FIELD(self, base.test_mode, .token = "<TestMode>", .key = "test-mode", .flags = HERD_BARE),
    HERD_FIELD(self, continuous, .token = "<Continuous>", .key = "continuous", .flags = HERD_BARE),
};

static void validate(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    if (s->specaugment_proportion == 0)
        s->specaugment_regions = 1; /* Kaldi cannot read the one token without the other. */
    else if (s->continuous)
        herd_fail(cx, "specaugment-max-proportion cannot go with continuous=true");
}

static void describe(herd_text *text, const herd_component *c) {
    const self *s = (const self *)c;
    if (s->specaugment_proportion != 0)
        herd_text_printf(text, ", specaugment-max-proportion=%g, specaugment-max-regions=%d",
                         s->specaugment_proportion, s->specaugment_regions);
}

static int period_of(const self *s, const herd_pass *io, int frame) {
    return s->time_period ? herd_floor_div(io->times.v[io->first + frame], s->time_period) : 0;
}

/* The mask has a frame for each period, and the backward pass finds it in the memo. */
static void apply(herd_program *p, const herd_pass *io, herd_view to, herd_mix from) {
    const self *s = (const self *)io->device_component->c;
    if (s->base.test_mode) {
        HERD_EMIT(p, gather, .y = to, .x = from);
        return;
    }
    int frames = to.rows / io->sequences, first = period_of(s, io, 0);
    if (!io->memo[0].v) {
        int periods = period_of(s, io, frames - 1) - first + 1;
        io->memo[0] = herd_scratch_of(p, HERD_F32, periods * io->sequences, to.cols);
        HERD_EMIT(p, draw_mask, .y = io->memo[0], .proportion = io->device_component->dropout,
                  .rng_key = io->rng_key, .first_row = first * io->sequences, .block = s->block_dim,
                  .form = s->specaugment_proportion != 0 ? HERD_MASK_BANDS
                          : s->continuous                ? HERD_MASK_CONTINUOUS
                                                         : HERD_MASK_RESCALED,
                  .longest = (int)((float)s->block_dim * s->specaugment_proportion + 0.5F),
                  .regions = s->specaugment_regions);
    }
    if (io->memo[0].rows == io->sequences) {
        HERD_EMIT(p, scale_cols, .y = to, .x = from, .mask = io->memo[0]);
        return;
    }
    herd_index_map index_map = {0};
    for (int f = 0; f < frames; f++)
        *HERD_PUSH(p->cx, index_map) = (herd_index_pair){f, period_of(s, io, f) - first};
    HERD_EMIT(p, multiply, .y = to, .a = from,
              .b = herd_mix_mapped(p, io->memo[0], index_map, to.rows, io->sequences));
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    apply(p, io, io->y, io->x);
}

/* A sum is stored first, because fusion gives it to two passes of the BatchNorm below. */
static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    apply(p, io, io->dx, io->dy.count > 2 ? herd_mix_of(herd_dense(p, io->dy)) : io->dy);
}

static const herd_math math = {.flags = HERD_WHOLE, .forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(GeneralDropout, self, fields, .flags = HERD_RANDOM,
                    .info = "dim block-dim dropout-proportion continuous? * time-period?",
                    .validate = validate, .describe = describe, .math = &math);
