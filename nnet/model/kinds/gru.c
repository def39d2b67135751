/* The cell of a GRU. Both kinds give h = tanh(hpart + recurrence) and c = (1 - z) h + z c_old.
 *   GruNonlinearity        reads z, r, hpart, c_old and, if that is projected, s_old; its
 *                          recurrence is weights times (r s_old).
 *   OutputGruNonlinearity  reads z, hpart and c_old; its recurrence is diagonal times c_old. */
#include "model/kinds/kind.h"

typedef struct {
    herd_updatable base;
    int cells, recurrent_dim;
    herd_mat weights; /* Cells by recurrent_dim. */
    herd_vec diagonal;
    herd_dvec value_sum, deriv_sum; /* Of the tanh. */
    double repaired, count;
    float repair_threshold, repair_scale;
    herd_natural in, out; /* The diagonal uses `in` alone. */
} self;

/* clang-format off */
#define CELLS \
    HERD_SIZE_FIELD(self, cells, "<CellDim>", "cell-dim")
#define WEIGHTS_AND_STATISTICS(member) \
    HERD_FIELD(self, member, .token = "<w_h>", .label = "w_h", \
               .flags = HERD_PARAM | HERD_RMS_ONLY), \
    HERD_FIELD(self, value_sum, .token = "<ValueAvg>", .flags = HERD_STAT), \
    HERD_FIELD(self, deriv_sum, .token = "<DerivAvg>", .flags = HERD_STAT), \
    HERD_FIELD(self, repaired, .token = "<SelfRepairTotal>", .flags = HERD_STAT), \
    HERD_FIELD(self, count, .token = "<Count>", .flags = HERD_STAT), \
    HERD_FIELD(self, repair_threshold, .token = "<SelfRepairThreshold>", \
               .key = "self-repair-threshold", .preset = 0.2, .flags = HERD_NOT_NEGATIVE), \
    HERD_FIELD(self, repair_scale, .token = "<SelfRepairScale>", .key = "self-repair-scale", \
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
    if (c->kind == &herd_kind_OutputGruNonlinearity) {
        s->diagonal = herd_random_vec(cx, rng, cells, herd_line_float(line, "param-mean", 0),
                                      herd_line_float(line, "param-stddev", 1));
        return;
    }
    if (s->recurrent_dim < 0)
        s->recurrent_dim = cells;
    s->weights = herd_random_mat(cx, rng, cells, HERD_MIN(s->recurrent_dim, cells), 0,
                                 herd_line_float(line, "param-stddev", 1 / sqrtf((float)cells)));
}

static void settle_cells(herd_ctx *cx, self *s, int weight_rows, int64_t inputs) {
    herd_expect_length(cx, "the length of w_h", weight_rows, s->cells);
    herd_expect_length(cx, "the length of its statistics", s->value_sum.n, s->cells);
    herd_expect_length(cx, "the length of its statistics", s->deriv_sum.n, s->cells);
    herd_natural_check(cx, &s->in);
    s->base.base.input_dim = herd_dim_product(inputs, 1);
    s->base.base.output_dim = herd_dim_product(s->cells, 2);
}

static void settle_full(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    int64_t cells = s->cells, recurring = s->recurrent_dim;
    if (recurring < 1 || recurring > cells) {
        herd_fail(cx, "recurrent-dim is %d, but must be from 1 to cell-dim", s->recurrent_dim);
        return;
    }
    herd_expect_length(cx, "the width of w_h", s->weights.cols, s->recurrent_dim);
    settle_cells(cx, s, s->weights.rows,
                 recurring == cells ? 4 * cells : 3 * cells + 2 * recurring);
    s->out = (herd_natural){true, s->out.rank, s->in.update_period, s->in.history, s->in.alpha};
}

static void settle_output(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    settle_cells(cx, s, s->diagonal.n, 3 * (int64_t)s->cells);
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
                     s->repaired / (s->count * s->cells));
    herd_describe_spread(text, "value-avg", s->value_sum, 1 / s->count);
    herd_describe_spread(text, "deriv-avg", s->deriv_sum, 1 / s->count);
}

#define HOOKS \
    .flags = HERD_UPDATABLE, .init = init, .unpack = unpack, .pack = pack, .describe = describe
#define INFO(dims, ranks) \
    "input-dim output-dim rates " dims \
    " w_h self-repair-threshold self-repair-scale * alpha " ranks " update-period"

HERD_KIND(GruNonlinearity, self, full_fields, HOOKS, .settle = settle_full,
          .info = INFO("cell-dim recurrent-dim", "rank-in rank-out"));
HERD_KIND(OutputGruNonlinearity, self, output_fields, HOOKS, .settle = settle_output,
          .info = INFO("cell-dim", "rank"));
