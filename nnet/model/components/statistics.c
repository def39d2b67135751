/* Statistics over time, as in x-vector networks. StatisticsExtraction gives a count, the sum and
 * perhaps the sum of squares of each run of frames. StatisticsPooling adds those up over a window,
 * and gives copies of the count's logarithm, the mean and perhaps the deviation. Both make do with
 * the frames that exist. */
#include "model/components/common.h"
#include "model/descriptor.h"

typedef struct {
    herd_component base;
    int input_period;
    bool squares;
    int output_period;           /* Extraction. */
    int left, right, log_counts; /* Pooling. */
    float variance_floor;
} self;

/* clang-format off */
#define INPUT \
    HERD_SIZE_FIELD(self, base.input_dim, "<InputDim>", "input-dim"), \
    HERD_FIELD(self, input_period, .token = "<InputPeriod>", .key = "input-period", .preset = 1, \
               .flags = HERD_POSITIVE)
/* clang-format on */

static const herd_field extraction_fields[] = {
    INPUT,
    HERD_FIELD(self, output_period, .token = "<OutputPeriod>", .key = "output-period", .preset = 1,
               .flags = HERD_POSITIVE),
    /* Files have this spelling. */
    HERD_FIELD(self, squares, .token = "<IncludeVarinance>", .key = "include-variance",
               .preset = true),
};

static const herd_field pooling_fields[] = {
    INPUT,
    HERD_FIELD(self, left, .token = "<LeftContext>", .key = "left-context",
               .flags = HERD_REQUIRED | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, right, .token = "<RightContext>", .key = "right-context",
               .flags = HERD_REQUIRED | HERD_NOT_NEGATIVE),
    HERD_FIELD(self, log_counts, .token = "<NumLogCountFeatures>", .key = "num-log-count-features",
               .flags = HERD_NOT_NEGATIVE),
    HERD_FIELD(self, squares, .token = "<OutputStddevs>", .key = "output-stddevs"),
    HERD_FIELD(self, variance_floor, .token = "<VarianceFloor>", .key = "variance-floor",
               .preset = 1e-10, .flags = HERD_POSITIVE | HERD_FRACTION),
};

static void check_span(herd_ctx *cx, const self *s, const char *key, int frames) {
    if (frames > HERD_MAX_SHIFT || frames % s->input_period)
        herd_fail(cx, "%s is %d, but must be a multiple of input-period %d, up to %d", key, frames,
                  s->input_period, HERD_MAX_SHIFT);
}

static void validate_extraction(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    check_span(cx, s, "output-period", s->output_period);
    c->output_dim = 1 + herd_dim_product(c->input_dim, 1 + s->squares);
}

static void validate_pooling(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    check_span(cx, s, "left-context", s->left);
    check_span(cx, s, "right-context", s->right);
    if (!s->left && !s->right)
        herd_fail(cx, "left-context and right-context are both 0");
    if (c->input_dim < 2 || (s->squares && c->input_dim % 2 == 0))
        herd_fail(cx, "input-dim is %d, which is not a count and %s", c->input_dim,
                  s->squares ? "two sets of sums" : "some sums");
    c->output_dim = herd_dim_product((int64_t)c->input_dim - 1 + s->log_counts, 1);
}

static int list_frames(int first, int count, int step, herd_tap *list, int capacity) {
    for (int i = 0; i < HERD_MIN(count, capacity); i++)
        list[i] = (herd_tap){first + i * step, true};
    return count;
}

static int extraction_taps(const herd_component *c, int t, herd_tap *list, int capacity) {
    const self *s = (const self *)c;
    int period = s->output_period, first = t - (t % period + period) % period;
    return list_frames(first, period / s->input_period, s->input_period, list, capacity);
}

static int pooling_taps(const herd_component *c, int t, herd_tap *list, int capacity) {
    const self *s = (const self *)c;
    int step = s->input_period;
    if (t % step)
        return -1;
    return list_frames(t - s->left, (s->left + s->right) / step + 1, step, list, capacity);
}

/* The rows of x, summed over the window of each frame of y. */
static herd_mix windows_of(herd_program *p, const herd_pass *io) {
    return herd_mix_mapped(p, herd_stored(p, io->x), herd_pass_index_map(p, io, HERD_ALL_TAPS),
                           io->y.rows, io->sequences);
}

/* The derivative at the sums, for each frame of x that went into them. */
static herd_mix sums_derivative(herd_program *p, const herd_pass *io, herd_view dsums) {
    herd_index_map index_map =
        herd_index_map_reversed(p->cx, herd_pass_index_map(p, io, HERD_ALL_TAPS));
    return herd_mix_mapped(p, dsums, index_map, io->x.rows, io->sequences);
}

static void extract(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    HERD_EMIT(p, power_sums, .sums = io->y, .x = windows_of(p, io));
}

static void extract_back(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    HERD_EMIT(p, power_sums_back, .dx = io->dx, .x = herd_stored(p, io->x),
              .dsums = sums_derivative(p, io, herd_stored(p, io->dy)));
}

static herd_pooled pooled(const herd_pass *io) {
    const self *s = (const self *)io->device_component->c;
    return (herd_pooled){.sums = io->memo[0],
                         .log_counts = s->log_counts,
                         .dim = (io->x.cols - 1) / (1 + s->squares),
                         .floor = s->variance_floor};
}

static void pool(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    io->memo[0] = herd_dense_of(p, HERD_F32, windows_of(p, io));
    HERD_EMIT(p, mean_stddev, .y = io->y, .in = pooled(io));
}

static void pool_back(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    herd_view dsums = herd_scratch_of(p, HERD_F32, io->y.rows, io->x.cols);
    HERD_EMIT(p, mean_stddev_back, .dsums = dsums, .in = pooled(io), .dy = io->dy);
    HERD_EMIT(p, gather, .y = io->dx, .x = sums_derivative(p, io, dsums));
}

/* A variance is the difference of two sums that may be nearly equal, and so is its derivative. In
 * 16 bits, a unit that is constant over a chunk would get a deviation made of rounding. */
static const herd_math extraction_math = {
    .flags = HERD_FP32_Y, .forward = extract, .backward = extract_back};
static const herd_math pooling_math = {
    .flags = HERD_FP32_DX, .forward = pool, .backward = pool_back};

HERD_COMPONENT_TYPE(StatisticsExtraction, self, extraction_fields, .info = "input-dim output-dim",
                    .validate = validate_extraction, .taps = extraction_taps,
                    .math = &extraction_math);
HERD_COMPONENT_TYPE(StatisticsPooling, self, pooling_fields, .info = "input-dim output-dim",
                    .validate = validate_pooling, .taps = pooling_taps, .math = &pooling_math);
