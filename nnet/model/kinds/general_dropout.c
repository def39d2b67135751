/* Dropout whose mask is shared over time and over blocks, or SpecAugment's frequency mask. */
#include "model/kinds/kind.h"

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

static void settle(herd_ctx *cx, herd_component *c) {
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

HERD_KIND(GeneralDropout, self, fields, .flags = HERD_RANDOM,
          .info = "dim block-dim dropout-proportion continuous? * time-period?", .settle = settle,
          .describe = describe);
