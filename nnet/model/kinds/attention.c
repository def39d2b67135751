/* Self-attention over a window of frames. Each head's input is a key, a value and a query, and the
 * query has an extra column for each position in the window. Its output is the weighted sum of the
 * values, and then the weights if asked for. */
#include "model/descriptor.h"
#include "model/kinds/kind.h"

typedef struct {
    herd_component base;
    int heads, key_dim, value_dim;
    int left, right, stride;           /* The window, in steps of `stride` frames. */
    int left_required, right_required; /* Frames beyond these count as zeros if they are missing. */
    int window;
    bool output_weights;
    float key_scale;
    double count;
    herd_dvec entropy_sum; /* For each head. This and the next are empty until they see data. */
    herd_dmat weight_sum;  /* Heads by positions. */
} self;

static const herd_field fields[] = {
    HERD_FIELD(self, heads, .token = "<NumHeads>", .key = "num-heads", .preset = 1,
               .flags = HERD_POSITIVE),
    HERD_SIZE_FIELD(self, key_dim, "<KeyDim>", "key-dim"),
    HERD_SIZE_FIELD(self, value_dim, "<ValueDim>", "value-dim"),
    HERD_FIELD(self, left, .token = "<NumLeftInputs>", .key = "num-left-inputs",
               .flags = HERD_REQUIRED | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, right, .token = "<NumRightInputs>", .key = "num-right-inputs",
               .flags = HERD_REQUIRED | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, stride, .token = "<TimeStride>", .key = "time-stride", .preset = 1,
               .flags = HERD_POSITIVE),
    HERD_FIELD(self, left_required, .token = "<NumLeftInputsRequired>",
               .key = "num-left-inputs-required", .preset = -1),
    HERD_FIELD(self, right_required, .token = "<NumRightInputsRequired>",
               .key = "num-right-inputs-required", .preset = -1),
    HERD_FIELD(self, window, .label = "context-dim"),
    HERD_FIELD(self, output_weights, .token = "<OutputContext>", .key = "output-context",
               .preset = true),
    HERD_FIELD(self, key_scale, .token = "<KeyScale>", .key = "key-scale", .preset = -1),
    HERD_FIELD(self, count, .token = "<StatsCount>", .flags = HERD_STAT),
    HERD_FIELD(self, entropy_sum, .token = "<EntropyStats>", .flags = HERD_STAT | HERD_WIDE),
    HERD_FIELD(self, weight_sum, .token = "<PosteriorStats>", .flags = HERD_STAT | HERD_WIDE),
};

static void settle_side(herd_ctx *cx, int inputs, int *required, int stride) {
    if (*required < 0)
        *required = inputs;
    if (*required > inputs)
        herd_fail(cx, "%d inputs are required on a side that has %d", *required, inputs);
    if ((int64_t)inputs * stride > HERD_MAX_SHIFT)
        herd_fail(cx, "the window reaches beyond %d frames", HERD_MAX_SHIFT);
}

static void settle(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    settle_side(cx, s->left, &s->left_required, s->stride);
    settle_side(cx, s->right, &s->right_required, s->stride);
    if (s->key_scale < 0)
        s->key_scale = (float)(1 / sqrt(s->key_dim));
    if (!(s->key_scale > 0 && s->key_scale <= 1))
        herd_fail(cx, "key-scale is %g, but must be above 0 and at most 1", s->key_scale);
    if (!s->left && !s->right)
        herd_fail(cx, "num-left-inputs and num-right-inputs are both 0");
    if (herd_error(cx))
        return;
    s->window = s->left + 1 + s->right;
    int64_t values = s->value_dim;
    c->input_dim = herd_dim_product(s->heads, 2 * (int64_t)s->key_dim + values + s->window);
    c->output_dim = herd_dim_product(s->heads, values + (s->output_weights ? s->window : 0));
    if ((s->entropy_sum.n && s->entropy_sum.n != s->heads) ||
        (s->weight_sum.rows && (s->weight_sum.rows != s->heads || s->weight_sum.cols != s->window)))
        herd_fail(cx, "its statistics do not fit %d heads and %d positions", s->heads, s->window);
}

static void add_averages(herd_text *text, herd_dvec sums, double count) {
    HERD_EACH (sum, sums)
        herd_text_printf(text, "%g,", *sum / count);
}

static void describe(herd_text *text, const herd_component *c) {
    enum { HEADS_SHOWN = 5 };
    const self *s = (const self *)c;
    if (s->count == 0)
        return;
    herd_text_printf(text, ", entropy=");
    add_averages(text, s->entropy_sum, s->count);
    for (int head = 0; head < HERD_MIN(s->weight_sum.rows, HEADS_SHOWN); head++) {
        herd_text_printf(text, " posterior-stats[%d]=", head);
        add_averages(text, herd_dmat_row(s->weight_sum, head), s->count);
    }
    herd_text_printf(text, " stats-count=%g", s->count);
}

static int taps(const herd_component *c, int t, herd_tap *list, int capacity) {
    const self *s = (const self *)c;
    for (int i = 0; i < HERD_MIN(s->window, capacity); i++) {
        int step = i - s->left;
        list[i] =
            (herd_tap){t + step * s->stride, step < -s->left_required || step > s->right_required};
    }
    return s->window;
}

HERD_KIND(RestrictedAttention, self, fields,
          .info = "input-dim output-dim num-heads time-stride key-dim value-dim num-left-inputs "
                  "num-right-inputs context-dim num-left-inputs-required "
                  "num-right-inputs-required output-context key-scale *",
          .settle = settle, .describe = describe, .taps = taps);
