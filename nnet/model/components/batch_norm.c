/* BatchNorm gives each column of a block zero mean and a fixed deviation: over the minibatch in
 * training, and by the stored statistics in test mode. */
#include "base/log.h"
#include "model/components/common.h"

typedef struct {
    herd_component base;
    int block_dim;
    float epsilon, target_rms;
    double count;
    herd_dvec sum, sumsq; /* Files hold the mean and the variance. */
} self;

static const herd_field fields[] = {
    HERD_DIM_FIELD,
    HERD_FIELD(self, block_dim, .token = "<BlockDim>", .key = "block-dim", .flags = HERD_BLOCK),
    HERD_FIELD(self, epsilon, .token = "<Epsilon>", .key = "epsilon", .preset = 1e-3,
               .flags = HERD_POSITIVE),
    HERD_FIELD(self, target_rms, .token = "<TargetRms>", .key = "target-rms", .preset = 1,
               .flags = HERD_POSITIVE),
    HERD_FIELD(self, base.test_mode, .token = "<TestMode>", .key = "test-mode"),
    HERD_FIELD(self, count, .token = "<Count>", .label = "count", .flags = HERD_STAT),
    HERD_FIELD(self, sum, .token = "<StatsMean>", .flags = HERD_STAT),
    HERD_FIELD(self, sumsq, .token = "<StatsVar>", .flags = HERD_STAT),
};

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    (void)rng;
    self *s = (self *)c;
    herd_line_dim(line, "dim");
    s->sum = herd_dvec_new(cx, s->block_dim);
    s->sumsq = herd_dvec_new(cx, s->block_dim);
}

static void validate(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    herd_expect_length(cx, "the length of the mean", s->sum.n, s->block_dim);
    herd_expect_length(cx, "the length of the variance", s->sumsq.n, s->block_dim);
    if (!c->test_mode || s->count != 0 || herd_error(cx))
        return;
    HERD_WARN("%s is in test mode but has seen no data, so it assumes mean 0 and variance 1. This "
              "is expected before training starts.",
              c->name);
    s->count = 1;
    for (int i = 0; i < s->block_dim; i++) {
        s->sum.v[i] = 0;
        s->sumsq.v[i] = 1;
    }
}

static void unpack(herd_component *c) {
    self *s = (self *)c;
    for (int i = 0; i < s->block_dim; i++)
        s->sumsq.v[i] += s->sum.v[i] * s->sum.v[i];
    herd_averages_to_sums(s->sum, s->count);
    herd_averages_to_sums(s->sumsq, s->count);
}

/* The variance is computed in floats, so that copies have Kaldi's bytes. */
static void pack(herd_component *c) {
    self *s = (self *)c;
    herd_sums_to_averages(s->sum, s->count);
    herd_sums_to_averages(s->sumsq, s->count);
    for (int i = 0; i < s->block_dim && s->count != 0; i++)
        s->sumsq.v[i] = (float)s->sumsq.v[i] - (float)s->sum.v[i] * (float)s->sum.v[i];
}

static void describe(herd_text *text, const herd_component *c) {
    const self *s = (const self *)herd_component_as_stored(text->cx, c);
    if (!(s->count > 0))
        return;
    HERD_EACH (variance, s->sumsq)
        *variance = *variance < 0 ? 0 : sqrt(*variance);
    herd_describe_percentiles(text, "data-mean", s->sum, 1);
    herd_describe_percentiles(text, "data-stddev", s->sumsq, 1);
}

static void bind(herd_binder *b, herd_component *c, void *state) {
    self *s = (self *)c;
    herd_view stats = *(herd_view *)state = herd_bind_stats(b, HERD_MOMENTS, s->block_dim).sums;
    herd_link_count(b, herd_rows(stats, HERD_MOMENT_COUNT, 1), &s->count);
    herd_link_sums(b, herd_rows(stats, HERD_MOMENT_SUM, 1), &s->sum);
    herd_link_sums(b, herd_rows(stats, HERD_MOMENT_SQUARES, 1), &s->sumsq);
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    const self *s = (const self *)io->device_component->c;
    bool test = s->base.test_mode;
    herd_mix x = herd_reshaped(p, io->x, s->block_dim);
    herd_view transform = herd_scratch_of(p, HERD_F32, 2, s->block_dim);
    herd_view y = herd_reshape_begin(p, io->y, s->block_dim);
    HERD_EMIT(p, batch_moments, .transform = transform, .x = test ? herd_mix_zero(0, x.cols) : x,
              .stats = test || io->observing ? *(const herd_view *)state : (herd_view){0},
              .rms = s->target_rms, .epsilon = s->epsilon);
    io->memo[0] = transform;
    io->memo[1] = x.cols == io->x.cols ? (herd_view){0} : herd_mix_plain(&x);
    HERD_EMIT(p, scale_cols, .y = y, .x = x, .scale = herd_rows(transform, 0, 1),
              .offset = herd_rows(transform, 1, 1));
    herd_reshape_end(p, io->y, y);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    const self *s = (const self *)io->device_component->c;
    herd_view dx = herd_reshape_begin(p, io->dx, s->block_dim);
    herd_batch_inputs in = {.transform = io->memo[0],
                            .x = io->memo[1].v ? herd_mix_of(io->memo[1]) : io->x,
                            .dy = herd_reshaped(p, io->dy, s->block_dim)};
    if (s->base.test_mode) {
        HERD_EMIT(p, scale_cols, .y = dx, .x = in.dy, .scale = herd_rows(in.transform, 0, 1));
    } else {
        herd_view means = herd_scratch_of(p, HERD_F32, 2, s->block_dim);
        HERD_EMIT(p, batch_slopes, .means = means, .in = in, .rms = s->target_rms);
        HERD_EMIT(p, batch_norm_back, .dx = dx, .means = means, .in = in);
    }
    herd_reshape_end(p, io->dx, dx);
}

static const herd_math math = {.size = sizeof(herd_view),
                               .flags = HERD_WHOLE,
                               .bind = bind,
                               .forward = forward,
                               .backward = backward};

HERD_COMPONENT_TYPE(BatchNorm, self, fields, .flags = HERD_BATCH_NORM,
                    .info = "dim block-dim epsilon target-rms count test-mode *", .init = init,
                    .validate = validate, .unpack = unpack, .pack = pack, .describe = describe,
                    .math = &math);
