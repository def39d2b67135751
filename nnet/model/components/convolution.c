/* TimeHeightConvolution's fields, configuration and checks. convolution_math.c has its ops. */
#include "model/components/convolution.h"

#include <stdlib.h>
#include <string.h>

#include "model/descriptor.h"

enum { MAX_PAIRS = 4096 };

typedef herd_convolution self;

static const herd_field fields[] = {
    HERD_TOKEN("<Model>"),
    HERD_TOKEN("<ConvolutionModel>"),
    HERD_SIZE_FIELD(self, filters_in, "<NumFiltersIn>", "num-filters-in"),
    HERD_SIZE_FIELD(self, filters_out, "<NumFiltersOut>", "num-filters-out"),
    HERD_SIZE_FIELD(self, height_in, "<HeightIn>", "height-in"),
    HERD_SIZE_FIELD(self, height_out, "<HeightOut>", "height-out"),
    HERD_FIELD(self, subsampling, .token = "<HeightSubsampleOut>", .key = "height-subsample-out",
               .preset = 1, .flags = HERD_POSITIVE),
    HERD_FIELD(self, pairs, .token = "<Offsets>", .flags = HERD_PAIRS),
    HERD_FIELD(self, required, .token = "<RequiredTimeOffsets>"),
    HERD_FIELD(self, affine.offsets, .token = NULL),
    HERD_FIELD(self, heights, .token = NULL),
    HERD_TOKEN("</ConvolutionModel>"),
    HERD_FIELD(self, affine.linear, .token = "<LinearParams>", .flags = HERD_PARAM),
    HERD_FIELD(self, affine.bias, .token = "<BiasParams>", .flags = HERD_PARAM),
    HERD_FIELD(self, max_memory_mb, .token = "<MaxMemoryMb>", .key = "max-memory-mb", .preset = 200,
               .flags = HERD_POSITIVE),
    HERD_FIELD(self, affine.in.enabled, .token = "<UseNaturalGradient>",
               .key = "use-natural-gradient", .preset = true),
    HERD_FIELD(self, minibatches, .token = "<NumMinibatchesHistory>",
               .key = "num-minibatches-history", .preset = 4),
    HERD_FIELD(self, affine.in.alpha, .token = "<AlphaInOut>", .key = "alpha-in", .preset = 4),
    HERD_FIELD(self, affine.out.alpha, .token = "", .key = "alpha-out", .preset = 4),
    HERD_FIELD(self, affine.in.rank, .token = "<RankInOut>", .key = "rank-in", .preset = -1),
    HERD_FIELD(self, affine.out.rank, .token = "", .key = "rank-out", .preset = -1),
    HERD_FIELD(self, affine.in.update_period, .preset = 1),
    HERD_FIELD(self, affine.in.history, .preset = 2000),
};

static int pair_order(const void *left, const void *right) {
    const int *a = left, *b = right;
    int i = a[0] == b[0];
    return (a[i] > b[i]) - (a[i] < b[i]);
}

static bool has(herd_ints list, int value) {
    HERD_EACH (member, list)
        if (*member == value)
            return true;
    return false;
}

enum { TIMES, HEIGHTS };

/* The distinct times or heights of the pairs, in rising order. */
static herd_ints distinct(herd_ctx *cx, herd_ints pairs, int part) {
    herd_ints values = {0};
    for (int i = part; i < pairs.n; i += 2) {
        if (has(values, pairs.v[i]))
            continue;
        int *place = HERD_PUSH(cx, values);
        for (; place > values.v && place[-1] > pairs.v[i]; place--)
            *place = place[-1];
        *place = pairs.v[i];
    }
    return values;
}

static herd_ints listed_pairs(herd_line *line) {
    herd_ints pairs = {0};
    herd_strings texts = herd_split(line->cx, herd_line_text(line, "offsets", ""), ";");
    HERD_EACH (text, texts) {
        herd_strings two = herd_split(line->cx, *text, ",");
        for (int i = 0; i < 2; i++)
            if (!herd_parse_int(two.n == 2 ? two.v[i] : "", HERD_PUSH(line->cx, pairs)))
                herd_fail(line->cx, "offsets: expected time,height but found '%.40s'", *text);
    }
    return pairs;
}

static herd_ints crossed_pairs(herd_line *line) {
    herd_ints pairs = {0}, times = herd_line_ints(line, "time-offsets");
    herd_ints heights = herd_line_ints(line, "height-offsets");
    HERD_EACH (time, times)
        for (int i = 0; i < heights.n && pairs.n <= 2 * MAX_PAIRS; i++) {
            *HERD_PUSH(line->cx, pairs) = *time;
            *HERD_PUSH(line->cx, pairs) = heights.v[i];
        }
    return pairs;
}

/* Makes the convolution pass its input through. */
static void add_identity(herd_ctx *cx, self *s) {
    const int *zero =
        bsearch((int[]){0, 0}, s->pairs.v, (size_t)s->pairs.n / 2, 2 * sizeof(int), pair_order);
    if (!zero || s->filters_in != s->filters_out) {
        herd_fail(cx, "init-unit needs the offset 0,0 and as many filters out as in");
        return;
    }
    int first = (int)(zero - s->pairs.v) / 2 * s->filters_in;
    for (int r = 0; r < s->affine.linear.rows; r++)
        *herd_at(s->affine.linear, r, first + r) = 1;
}

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    self *s = (self *)c;
    s->pairs = herd_line_has(line, "offsets") ? listed_pairs(line) : crossed_pairs(line);
    if (!s->pairs.n) {
        herd_fail(cx, "give offsets, or both time-offsets and height-offsets");
        return;
    }
    qsort(s->pairs.v, (size_t)s->pairs.n / 2, 2 * sizeof(int), pair_order);
    bool all = !strcmp(herd_line_text(line, "required-time-offsets", "undef"), "undef");
    s->required =
        all ? distinct(cx, s->pairs, TIMES) : herd_line_ints(line, "required-time-offsets");

    int rows = herd_line_dim(line, "num-filters-out");
    int cols = herd_dim_product(s->filters_in, s->pairs.n / 2);
    bool unit = herd_line_bool(line, "init-unit", false);
    float stddev = herd_line_float(line, "param-stddev", -1);
    stddev = unit ? 0 : stddev < 0 ? 1 / sqrtf((float)cols) : stddev;
    s->affine.linear = herd_random_mat(cx, rng, rows, cols, 0, stddev);
    s->affine.bias = herd_random_vec(cx, rng, rows, 0, herd_line_float(line, "bias-stddev", 0));
    if (unit && !herd_error(cx))
        add_identity(cx, s);
    if (s->affine.in.rank < 0)
        s->affine.in.rank = HERD_MIN(80, cols / 2 + 1);
}

static void check_offsets(herd_ctx *cx, const self *s) {
    HERD_EACH (offset, s->pairs)
        if (llabs(*offset) > HERD_MAX_SHIFT)
            herd_fail(cx, "the offset %d is beyond %d", *offset, HERD_MAX_SHIFT);
    for (int i = 2; i < s->pairs.n; i += 2)
        if (pair_order(&s->pairs.v[i - 2], &s->pairs.v[i]) >= 0)
            herd_fail(cx, "the offset %d,%d is repeated or out of order", s->pairs.v[i],
                      s->pairs.v[i + 1]);
    if (!s->required.n)
        herd_fail(cx, "required-time-offsets is empty");
    for (int i = 0; i < s->required.n && !herd_error(cx); i++)
        if (!has(s->affine.offsets, s->required.v[i]) ||
            (i && s->required.v[i - 1] >= s->required.v[i]))
            herd_fail(cx, "required-time-offsets must rise and be among the time offsets");
}

/* Kaldi refuses an offset that reads only padding, and a height that may read nothing else. */
static void check_heights(herd_ctx *cx, const self *s) {
    int64_t step = s->subsampling, covered = 0; /* Output heights below this have an input. */
    for (bool grew = true; grew && covered < s->height_out;) {
        grew = false;
        for (int i = 0; i < s->pairs.n; i += 2) {
            int64_t height = covered * step + s->pairs.v[i + 1];
            if (height >= 0 && height < s->height_in && has(s->required, s->pairs.v[i])) {
                covered += (s->height_in - 1 - height) / step + 1;
                grew = true;
            }
        }
    }
    if (covered < s->height_out)
        herd_fail(cx, "output height %d reads no input at a required time", (int)covered);
    for (int i = 0; i < s->pairs.n; i += 2) {
        int offset = s->pairs.v[i + 1];
        int64_t first = offset < 0 ? (step - 1 - offset) / step : 0;
        if (first >= s->height_out || first * step + offset >= s->height_in)
            herd_fail(cx, "the height offset %d never meets the input", offset);
    }
}

static void validate(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    if (!s->pairs.n || s->pairs.n > 2 * MAX_PAIRS) {
        herd_fail(cx, "it must have from 1 to %d offsets", MAX_PAIRS);
        return;
    }
    s->affine.offsets = distinct(cx, s->pairs, TIMES);
    s->heights = distinct(cx, s->pairs, HEIGHTS);
    c->input_dim = herd_dim_product(s->filters_in, s->height_in);
    c->output_dim = herd_dim_product(s->filters_out, s->height_out);
    check_offsets(cx, s);
    if (!herd_error(cx))
        check_heights(cx, s);
    herd_expect_length(cx, "the number of filters", s->affine.linear.rows, s->filters_out);
    herd_expect_length(cx, "the length of the bias", s->affine.bias.n, s->filters_out);
    herd_expect_length(cx, "the length of a filter", s->affine.linear.cols,
                       herd_dim_product(s->filters_in, s->pairs.n / 2));
    if (!(s->minibatches > 1))
        herd_fail(cx, "num-minibatches-history is %g, but must be above 1", s->minibatches);
    herd_affine_validate_natural_gradient(cx, &s->affine);
}

static void describe(herd_text *text, const herd_component *c) {
    const self *s = (const self *)c;
    herd_text_printf(text,
                     " num-filters-in=%d, num-filters-out=%d, height-in=%d, height-out=%d"
                     ", height-subsample-out=%d, {time,height}-offsets=[",
                     s->filters_in, s->filters_out, s->height_in, s->height_out, s->subsampling);
    for (int i = 0; i < s->pairs.n; i += 2)
        herd_text_printf(text, "%s%d,%d", i ? " " : "", s->pairs.v[i], s->pairs.v[i + 1]);
    herd_text_printf(text, "], required-time-offsets=[");
    for (int i = 0; i < s->required.n; i++)
        herd_text_printf(text, "%s%d", i ? "," : "", s->required.v[i]);
    herd_text_printf(text, "], input-dim=%d, output-dim=%d", c->input_dim, c->output_dim);
    herd_describe_rms(text, "filter-params", s->affine.linear);
    herd_describe_moments(text, "bias-params", s->affine.bias);
    herd_text_printf(text, ", num-params=%lld, max-memory-mb=%g, use-natural-gradient=%d",
                     (long long)herd_component_parameter_count(c), s->max_memory_mb,
                     s->affine.in.enabled);
    if (s->affine.in.enabled)
        herd_text_printf(text, ", num-minibatches-history=%g, rank-in=%d, rank-out=%d, alpha=%g",
                         s->minibatches, s->affine.in.rank, s->affine.out.rank, s->affine.in.alpha);
}

static int taps(const herd_component *c, int t, herd_tap *list, int capacity) {
    const self *s = (const self *)c;
    herd_ints times = s->affine.offsets;
    for (int i = 0; i < HERD_MIN(times.n, capacity); i++)
        list[i] = (herd_tap){t + times.v[i], !has(s->required, times.v[i])};
    return times.n;
}

HERD_COMPONENT_TYPE(TimeHeightConvolution, self, fields, .flags = HERD_UPDATABLE,
                    .info = "input-dim output-dim rates *", .init = init, .validate = validate,
                    .describe = describe, .taps = taps, .math = &herd_convolution_math);
