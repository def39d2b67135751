/* SpecAugment's time mask: zeroes random runs of frames. */
#include "model/kinds/kind.h"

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

HERD_KIND(SpecAugmentTimeMask, self, fields, .flags = HERD_RANDOM,
          .info = "dim zeroed-proportion time-mask-max-frames");
