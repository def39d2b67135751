/* Zeroes random elements or frames, without rescaling the rest. */
#include "model/kinds/kind.h"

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

HERD_KIND(Dropout, self, fields, .flags = HERD_RANDOM,
          .info = "dim dropout-proportion dropout-per-frame");
