/* RestrictedAttention: self-attention over a window of frames. Each head's input is a key, a value
 * and a query, and the query has an extra column for each position in the window. Its output is the
 * weighted sum of the values, and then the weights if asked for. */
#include "model/components/common.h"
#include "model/descriptor.h"

typedef struct {
    herd_component base;
    int heads, key_dim, value_dim;
    int left, right, stride;           /* The window, in steps of `stride` frames. */
    int left_required, right_required; /* Frames beyond these count as zeros if they are missing. */
    int window;
    bool output_weights;
    float key_scale;
    double count;
    /* One sum for each head. Both arrays of sums are empty until they see data. */
    herd_dvec entropy_sum;
    herd_dmat weight_sum; /* Heads by positions. */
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

static void validate_side(herd_ctx *cx, int inputs, int *required, int stride) {
    if (*required < 0)
        *required = inputs;
    if (*required > inputs)
        herd_fail(cx, "%d inputs are required on a side that has %d", *required, inputs);
    if ((int64_t)inputs * stride > HERD_MAX_SHIFT)
        herd_fail(cx, "the window reaches beyond %d frames", HERD_MAX_SHIFT);
}

static void validate(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    validate_side(cx, s->left, &s->left_required, s->stride);
    validate_side(cx, s->right, &s->right_required, s->stride);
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

/* As in Kaldi, only this share of minibatches adds to the statistics, to save time. */
#define STATS_CHANCE (2.0F / 3)

static void bind(herd_binder *b, herd_component *c, void *state) {
    self *s = (self *)c;
    herd_view stats = herd_bind_stats(b, HERD_WEIGHT_STATS, s->heads * s->window).sums;
    *(herd_view *)state = stats;
    herd_ctx *cx = herd_bind_observer(b);
    if (cx && !s->entropy_sum.n)
        s->entropy_sum = herd_dvec_new(cx, s->heads);
    if (cx && !s->weight_sum.rows)
        s->weight_sum = herd_dmat_new(cx, s->heads, s->window);
    herd_link_count(b, herd_rows(stats, HERD_WEIGHT_COUNT, 1), &s->count);
    for (int head = 0; head < s->weight_sum.rows; head++)
        herd_link_table(
            b, herd_cols(herd_rows(stats, HERD_WEIGHT_SUM, 1), head * s->window, s->window),
            (herd_dmat){herd_dmat_row(s->weight_sum, head).v, 1, s->window});
    for (int head = 0; head < s->entropy_sum.n; head++)
        herd_link_total(
            b, herd_cols(herd_rows(stats, HERD_WEIGHT_ENTROPY, 1), head * s->window, s->window),
            &s->entropy_sum.v[head]);
}

/* In the ops below, each head counts as a sequence of its own. */
enum { INPUT, WEIGHTS }; /* The slots of the memo. */

typedef struct {
    herd_view keys, values, queries;
} parts;

static parts parts_of(const self *s, herd_view x) {
    return (parts){herd_cols(x, 0, s->key_dim), herd_cols(x, s->key_dim, s->value_dim),
                   herd_cols(x, s->key_dim + s->value_dim, s->key_dim + s->window)};
}

/* The input frames that each output frame sees, or the output frames that see each input frame. */
static herd_window window_of(herd_program *p, const herd_pass *io, bool reversed) {
    const self *s = (const self *)io->device_component->c;
    int count = (reversed ? io->x.rows : io->y.rows) / io->sequences * s->window;
    int *frames = HERD_NEW(p->cx, int, count);
    memset(frames, -1, count * sizeof *frames);
    for (int i = 0; i < s->window; i++) {
        herd_index_map index_map = herd_pass_index_map(p, io, i);
        HERD_EACH (r, index_map)
            frames[(reversed ? r->from : r->to) * s->window + i] = reversed ? r->to : r->from;
    }
    return (herd_window){herd_int_constants(p, frames, count), s->window, io->sequences * s->heads};
}

static herd_mix queries_of(herd_program *p, const herd_pass *io) {
    const self *s = (const self *)io->device_component->c;
    return herd_mix_mapped(p, parts_of(s, io->memo[INPUT]).queries,
                           herd_pass_index_map(p, io, s->left), io->y.rows * s->heads,
                           io->sequences * s->heads);
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    const self *s = (const self *)io->device_component->c;
    io->memo[INPUT] = herd_stored(p, herd_reshaped(p, io->x, io->x.cols / s->heads));
    parts x = parts_of(s, io->memo[INPUT]);
    herd_window window = window_of(p, io, false);
    herd_mix queries = queries_of(p, io);
    herd_view y = herd_reshape_begin(p, io->y, io->y.cols / s->heads);
    herd_view all = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, io->y.rows, s->heads * s->window);
    herd_view weights = io->memo[WEIGHTS] = herd_reshape_begin(p, all, s->window);

    HERD_EMIT(p, window_dots, .dots = weights, .a = herd_mix_cols(queries, 0, s->key_dim),
              .b = x.keys, .add = herd_mix_cols(queries, s->key_dim, s->window), .window = window,
              .scale = s->key_scale);
    HERD_EMIT(p, softmax, .y = weights, .x = herd_mix_of(weights));
    HERD_EMIT(p, window_sums, .y = herd_cols(y, 0, s->value_dim), .weights = weights, .x = x.values,
              .window = window, .scale = 1);
    if (s->output_weights)
        HERD_EMIT(p, gather, .y = herd_cols(y, s->value_dim, s->window), .x = herd_mix_of(weights));
    herd_reshape_end(p, io->y, y);
    if (io->observing)
        HERD_EMIT(p, weight_stats, .stats = *(const herd_view *)state, .weights = all,
                  .rng_key = io->rng_key, .chance = STATS_CHANCE);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    const self *s = (const self *)io->device_component->c;
    herd_window window = window_of(p, io, false), reversed = window_of(p, io, true);
    herd_view weights = io->memo[WEIGHTS],
              whole = herd_reshape_begin(p, io->dx, io->memo[INPUT].cols);
    parts x = parts_of(s, io->memo[INPUT]), dx = parts_of(s, whole);
    herd_view dy = herd_stored(p, herd_reshaped(p, io->dy, io->dy.cols / s->heads));
    herd_view dvalues = herd_cols(dy, 0, s->value_dim);
    herd_view dqueries = herd_scratch_of(p, HERD_F32, dy.rows, dx.queries.cols);
    herd_view dscores = herd_cols(dqueries, s->key_dim, s->window);

    HERD_EMIT(p, window_dots, .dots = dscores, .a = herd_mix_of(dvalues), .b = x.values,
              .add = herd_mix_cols(herd_mix_of(dy), s->value_dim, s->window), .window = window,
              .scale = 1);
    HERD_EMIT(p, softmax_back, .dx = dscores, .y = weights, .dy = herd_mix_of(dscores));
    HERD_EMIT(p, window_sums, .y = herd_cols(dqueries, 0, s->key_dim), .weights = dscores,
              .x = x.keys, .window = window, .scale = s->key_scale);

    herd_view queries = herd_stored(p, herd_mix_cols(queries_of(p, io), 0, s->key_dim));
    herd_index_map query_map = herd_index_map_reversed(p->cx, herd_pass_index_map(p, io, s->left));
    HERD_EMIT(p, window_sums, .y = dx.keys, .weights = dscores, .x = queries, .window = reversed,
              .scale = s->key_scale, .transposed = true);
    HERD_EMIT(p, window_sums, .y = dx.values, .weights = weights, .x = dvalues, .window = reversed,
              .scale = 1, .transposed = true);
    HERD_EMIT(p, gather, .y = dx.queries,
              .x = herd_mix_mapped(p, dqueries, query_map, whole.rows, window.sequences));
    herd_reshape_end(p, io->dx, whole);
}

static const herd_math math = {
    .size = sizeof(herd_view), .bind = bind, .forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(
    RestrictedAttention, self, fields,
    .info = "input-dim output-dim num-heads time-stride key-dim value-dim num-left-inputs "
            "num-right-inputs context-dim num-left-inputs-required "
            "num-right-inputs-required output-context key-scale *",
    .validate = validate, .describe = describe, .taps = taps, .math = &math);
