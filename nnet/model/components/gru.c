/* The cell of a GRU. Both types give h = tanh(hpart + recurrence) and c = (1 - z) h + z c_old.
 *   GruNonlinearity        reads z, r, hpart, c_old and, if that is projected, s_old; its
 *                          recurrence is weights times (r s_old).
 *   OutputGruNonlinearity  reads z, hpart and c_old; its recurrence is diagonal times c_old. */
#include "model/components/common.h"

typedef struct {
    herd_updatable base;
    int cells, recurrent_dim;
    herd_mat weights; /* Cells by recurrent_dim. */
    herd_vec diagonal;
    herd_dvec value_sum, deriv_sum; /* Statistics of the tanh. */
    double self_repaired, count;
    float self_repair_threshold, self_repair_scale;
    herd_natural_gradient_config in, out; /* The diagonal uses `in` alone. */
} self;

/* clang-format off */
#define CELLS \
    HERD_SIZE_FIELD(self, cells, "<CellDim>", "cell-dim")
#define WEIGHTS_AND_STATISTICS(member) \
    HERD_FIELD(self, member, .token = "<w_h>", .label = "w_h", \
               .flags = HERD_PARAM | HERD_RMS_ONLY), \
    HERD_FIELD(self, value_sum, .token = "<ValueAvg>", .flags = HERD_STAT), \
    HERD_FIELD(self, deriv_sum, .token = "<DerivAvg>", .flags = HERD_STAT), \
    HERD_FIELD(self, self_repaired, .token = "<SelfRepairTotal>", .flags = HERD_STAT), \
    HERD_FIELD(self, count, .token = "<Count>", .flags = HERD_STAT), \
    HERD_FIELD(self, self_repair_threshold, .token = "<SelfRepairThreshold>", \
               .key = "self-repair-threshold", .preset = 0.2, .flags = HERD_NOT_NEGATIVE), \
    HERD_FIELD(self, self_repair_scale, .token = "<SelfRepairScale>", .key = "self-repair-scale", \
               .preset = 1e-5, .flags = HERD_NOT_NEGATIVE), \
    HERD_FIELD(self, in.enabled, .preset = true), \
    HERD_FIELD(self, in.history, .preset = 2000), \
    HERD_FIELD(self, in.alpha, .token = "<Alpha>", .key = "alpha", .preset = 4)
#define PERIOD(usual) \
    HERD_FIELD(self, in.update_period, .token = "<UpdatePeriod>", .key = "update-period", \
               .preset = (usual))
/* clang-format on */

static const herd_field full_fields[] = {
    CELLS,
    HERD_FIELD(self, recurrent_dim, .token = "<RecurrentDim>", .key = "recurrent-dim",
               .preset = -1),
    WEIGHTS_AND_STATISTICS(weights),
    HERD_FIELD(self, in.rank, .token = "<RankInOut>", .key = "rank-in", .preset = 20),
    HERD_FIELD(self, out.rank, .token = "", .key = "rank-out", .preset = 80,
               .flags = HERD_POSITIVE),
    PERIOD(4),
};

static const herd_field output_fields[] = {
    CELLS,
    WEIGHTS_AND_STATISTICS(diagonal),
    HERD_FIELD(self, in.rank, .token = "<Rank>", .key = "rank", .preset = 8),
    PERIOD(10),
};

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    self *s = (self *)c;
    int cells = herd_line_dim(line, "cell-dim");
    s->value_sum = herd_dvec_new(cx, cells);
    s->deriv_sum = herd_dvec_new(cx, cells);
    if (c->type == &herd_type_OutputGruNonlinearity) {
        s->diagonal = herd_random_vec(cx, rng, cells, herd_line_float(line, "param-mean", 0),
                                      herd_line_float(line, "param-stddev", 1));
        return;
    }
    if (s->recurrent_dim < 0)
        s->recurrent_dim = cells;
    s->weights = herd_random_mat(cx, rng, cells, HERD_MIN(s->recurrent_dim, cells), 0,
                                 herd_line_float(line, "param-stddev", 1 / sqrtf((float)cells)));
}

static void validate_cells(herd_ctx *cx, self *s, int weight_rows, int64_t inputs) {
    herd_expect_length(cx, "the length of w_h", weight_rows, s->cells);
    herd_expect_length(cx, "the length of its statistics", s->value_sum.n, s->cells);
    herd_expect_length(cx, "the length of its statistics", s->deriv_sum.n, s->cells);
    herd_natural_gradient_check(cx, &s->in);
    s->base.base.input_dim = herd_dim_product(inputs, 1);
    s->base.base.output_dim = herd_dim_product(s->cells, 2);
}

static void validate_full(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    int64_t cells = s->cells, recurring = s->recurrent_dim;
    if (recurring < 1 || recurring > cells) {
        herd_fail(cx, "recurrent-dim is %d, but must be from 1 to cell-dim", s->recurrent_dim);
        return;
    }
    herd_expect_length(cx, "the width of w_h", s->weights.cols, s->recurrent_dim);
    validate_cells(cx, s, s->weights.rows,
                   recurring == cells ? 4 * cells : 3 * cells + 2 * recurring);
    s->out = (herd_natural_gradient_config){.enabled = true,
                                            .rank = s->out.rank,
                                            .update_period = s->in.update_period,
                                            .history = s->in.history,
                                            .alpha = s->in.alpha};
}

static void validate_output(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    validate_cells(cx, s, s->diagonal.n, 3 * (int64_t)s->cells);
}

static void unpack(herd_component *c) {
    const self *s = (self *)c;
    herd_averages_to_sums(s->value_sum, s->count);
    herd_averages_to_sums(s->deriv_sum, s->count);
}

static void pack(herd_component *c) {
    const self *s = (self *)c;
    herd_sums_to_averages(s->value_sum, s->count);
    herd_sums_to_averages(s->deriv_sum, s->count);
}

static void describe(herd_text *text, const herd_component *c) {
    const self *s = (const self *)c;
    if (!(s->count > 0))
        return;
    herd_text_printf(text, ", count=%.3g, self-repaired-proportion=%g", s->count,
                     s->self_repaired / (s->count * s->cells));
    herd_describe_percentiles(text, "value-avg", s->value_sum, 1 / s->count);
    herd_describe_percentiles(text, "deriv-avg", s->deriv_sum, 1 / s->count);
}

/* The rows of the statistics: those of the tanh, and then of its self-repair. */
enum { SELF_REPAIR_COUNTS = HERD_VALUE_STATS, STATS = SELF_REPAIR_COUNTS + 2 };

/* One random draw decides on both the statistics and self-repair, which is made stronger to make up
 * for the steps that it skips. */
#define SELF_REPAIR_CHANCE 0.5F

typedef struct {
    herd_weights w; /* The diagonal, or the weights transposed. */
    herd_stats stats;
    herd_preconditioner *in, *out;
} bound;

static void bind(herd_binder *b, herd_component *c, void *state) {
    self *s = (self *)c;
    bound *d = state;
    bool full = s->recurrent_dim;
    d->w = herd_bind_weights(b, full ? s->recurrent_dim : 1, s->cells);
    herd_link_weights(b, d->w.value, full ? s->weights : herd_vec_as_row(s->diagonal), full);
    d->in = herd_bind_natural_gradient(b, full ? s->recurrent_dim : s->cells, s->in);
    d->out = herd_bind_natural_gradient(b, s->cells, s->out);
    d->stats = herd_bind_stats(b, STATS, s->cells);
    herd_link_count(b, herd_rows(d->stats.sums, HERD_STAT_COUNT, 1), &s->count);
    herd_link_sums(b, herd_rows(d->stats.sums, HERD_STAT_VALUE, 1), &s->value_sum);
    herd_link_sums(b, herd_rows(d->stats.sums, HERD_STAT_SLOPE, 1), &s->deriv_sum);
    herd_link_total(b, herd_rows(d->stats.sums, SELF_REPAIR_COUNTS + 1, 1), &s->self_repaired);
}

/* The columns of the input. An OutputGruNonlinearity has no `reset` or `recurring`. */
typedef struct {
    herd_mix z, reset, drive, old, recurring;
    herd_view diagonal;
} inputs;

static inputs inputs_of(const bound *d, const herd_pass *io) {
    const self *s = (const self *)io->device_component->c;
    int cells = s->cells, kept = s->recurrent_dim;
    return (inputs){.z = herd_mix_cols(io->x, 0, cells),
                    .reset = herd_mix_cols(io->x, cells, kept),
                    .drive = herd_mix_cols(io->x, cells + kept, cells),
                    .old = herd_mix_cols(io->x, 2 * cells + kept, cells),
                    .recurring = herd_mix_cols(io->x, io->x.cols - kept, kept),
                    .diagonal = kept ? (herd_view){0} : d->w.value};
}

static herd_view product_of(herd_program *p, herd_mix a, herd_mix b) {
    herd_view product = herd_scratch(p, a.rows, a.cols);
    HERD_EMIT(p, multiply, .y = product, .a = a, .b = b);
    return product;
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    inputs x = inputs_of(d, io);
    if (!x.diagonal.v) {
        herd_view recurrence = herd_scratch(p, x.z.rows, x.z.cols);
        HERD_EMIT(p, gemm, .c = recurrence, .a = product_of(p, x.reset, x.recurring),
                  .b = d->w.fast, .scale = 1);
        herd_mix_place(p, &x.drive, herd_mix_of(recurrence), 0, 0);
    }
    HERD_EMIT(p, gru, .y = io->y, .z = x.z, .drive = x.drive, .old = x.old, .diagonal = x.diagonal);
}

static herd_view part_of(herd_view dcell, int part) {
    return herd_cols(dcell, part * (dcell.cols / HERD_GRU_PARTS), dcell.cols / HERD_GRU_PARTS);
}

/* Takes dy back through the cell, into `dcell` or else into scratch. */
static herd_view backprop_cell(herd_program *p, const inputs *x, const herd_pass *io,
                               herd_view dcell) {
    if (!dcell.v)
        dcell = herd_scratch(p, x->z.rows, HERD_GRU_PARTS * x->z.cols);
    HERD_EMIT(p, gru_back, .dx = dcell, .z = x->z, .old = x->old, .diagonal = x->diagonal,
              .h = herd_cols(io->y, 0, x->z.cols), .dy = io->dy);
    return dcell;
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    inputs x = inputs_of(d, io);
    herd_view dcell = backprop_cell(p, &x, io, x.diagonal.v ? io->dx : (herd_view){0});
    if (x.diagonal.v)
        return;
    int cells = x.z.cols, kept = x.reset.cols;
    herd_view dgated = herd_scratch(p, x.z.rows, kept);
    HERD_EMIT(p, gemm, .c = dgated, .a = part_of(dcell, HERD_GRU_DRIVE), .b = d->w.fast,
              .b_transposed = true, .scale = 1);
    herd_mix dx = herd_mix_of(part_of(dcell, HERD_GRU_Z)), shared = herd_mix_of(dgated);
    herd_mix_place(p, &dx, herd_mix_of(product_of(p, shared, x.recurring)), 0, cells);
    herd_mix_place(p, &dx, herd_mix_of(herd_cols(dcell, cells, 2 * cells)), 0, cells + kept);
    herd_mix_place(p, &dx, herd_mix_of(product_of(p, shared, x.reset)), 0, io->dx.cols - kept);
    HERD_EMIT(p, gather, .y = io->dx, .x = dx);
}

/* Self-repair: adds h to the statistics, and pulls back the units that they show to be saturated.
 * As in a recurrence of Kaldi's, that moves only the component's own weights. */
static herd_mix add_self_repair(herd_program *p, const bound *d, const herd_pass *io,
                                herd_mix ddrive) {
    const self *s = (const self *)io->device_component->c;
    herd_view stats = d->stats.delta, h = herd_cols(io->y, 0, s->cells);
    herd_view repair_sign = herd_scratch_of(p, HERD_F32, 1, s->cells);
    herd_view repair_term = herd_scratch(p, h.rows, h.cols);
    HERD_EMIT(p, value_stats, .stats = herd_rows(stats, 0, HERD_VALUE_STATS), .y = herd_mix_of(h),
              .f = HERD_TANH, .rng_key = io->rng_key, .chance = 1);
    HERD_EMIT(p, self_repair_mask, .repair_sign = repair_sign,
              .tally = herd_rows(stats, SELF_REPAIR_COUNTS, 2),
              .slopes = herd_rows(stats, HERD_STAT_SLOPE, 1),
              .count = herd_rows(stats, HERD_STAT_COUNT, 1), .low = {s->self_repair_threshold},
              .high = INFINITY, .chance = SELF_REPAIR_CHANCE, .block = s->cells,
              .rng_key = io->rng_key);
    HERD_EMIT(p, scale_cols, .y = repair_term, .scale = repair_sign,
              .x = herd_mix_scaled(herd_mix_of(h), -s->self_repair_scale / SELF_REPAIR_CHANCE));
    herd_mix_place(p, &ddrive, herd_mix_of(repair_term), 0, 0);
    return ddrive;
}

static void learn(herd_program *p, const void *state, const herd_pass *pass) {
    const bound *d = state;
    herd_pass io = *pass;
    if (!io.y.v) {
        io.y = herd_scratch(p, io.dy.rows, io.dy.cols);
        forward(p, state, &io);
    }
    inputs x = inputs_of(d, &io);
    herd_mix ddrive =
        herd_mix_of(part_of(backprop_cell(p, &x, &io, (herd_view){0}), HERD_GRU_DRIVE));
    if (!io.device_component->plain)
        ddrive = add_self_repair(p, d, &io, ddrive);
    if (x.diagonal.v)
        herd_learn_rows(p, &io, d->in, herd_mix_of(product_of(p, x.old, ddrive)), d->w.delta);
    else
        herd_learn_product(
            p, &io, (herd_gradient_factor){herd_mix_of(product_of(p, x.reset, x.recurring)), d->in},
            (herd_gradient_factor){ddrive, d->out}, d->w.delta);
}

static const herd_math math = {
    .size = sizeof(bound), .bind = bind, .forward = forward, .backward = backward, .learn = learn};

#define HOOKS \
    .flags = HERD_UPDATABLE, .init = init, .unpack = unpack, .pack = pack, .describe = describe, \
    .math = &math
#define INFO(dims, ranks) \
    "input-dim output-dim rates " dims \
    " w_h self-repair-threshold self-repair-scale * alpha " ranks " update-period"

HERD_COMPONENT_TYPE(GruNonlinearity, self, full_fields, HOOKS, .validate = validate_full,
                    .info = INFO("cell-dim recurrent-dim", "rank-in rank-out"));
HERD_COMPONENT_TYPE(OutputGruNonlinearity, self, output_fields, HOOKS, .validate = validate_output,
                    .info = INFO("cell-dim", "rank"));
