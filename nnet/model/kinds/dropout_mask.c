/* Makes a random mask for another component to apply. It reads no input. */
#include "model/kinds/kind.h"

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

HERD_KIND(DropoutMask, self, fields, .flags = HERD_RANDOM,
          .info = "output-dim dropout-proportion continuous?", .taps = taps);
