/* LstmNonlinearity: the gates and cell of an LSTM, with diagonal peepholes. The input is the four
 * gates' parts and the previous cell, then three dropout masks if used; the output is the cell and
 * the output. */
#include "model/components/common.h"
#include "model/components/lstm_layer.h"

enum { PEEPHOLES = 3, GATES = 5 };

static const char *const peephole_names[PEEPHOLES] = {"w_ic", "w_fc", "w_oc"};
static const char *const gate_names[GATES] = {"i_t_sigmoid", "f_t_sigmoid", "c_t_tanh",
                                              "o_t_sigmoid", "m_t_tanh"};

typedef struct {
    herd_updatable base;
    herd_mat peepholes;             /* PEEPHOLES by cells. */
    herd_dmat value_sum, deriv_sum; /* GATES by cells. */
    herd_vec self_repair;           /* Each gate's threshold, then each gate's scale. */
    herd_dvec self_repaired;        /* For each gate, summed over frames and cells. */
    bool use_dropout;
    double count;
    herd_natural_gradient_config natural;
} self;

static const herd_field fields[] = {
    HERD_FIELD(self, peepholes, .token = "<Params>", .flags = HERD_PARAM),
    HERD_FIELD(self, value_sum, .token = "<ValueAvg>", .flags = HERD_STAT),
    HERD_FIELD(self, deriv_sum, .token = "<DerivAvg>", .flags = HERD_STAT),
    HERD_FIELD(self, self_repair, .token = "<SelfRepairConfig>"),
    HERD_FIELD(self, self_repaired, .token = "<SelfRepairProb>", .flags = HERD_STAT),
    HERD_FIELD(self, use_dropout, .token = "<UseDropout>", .key = "use-dropout",
               .flags = HERD_UNLESS_PRESET),
    HERD_FIELD(self, count, .token = "<Count>", .flags = HERD_STAT),
};

static float setting(herd_line *line, const char *key, float preset, float most) {
    float value = herd_line_float(line, key, preset);
    if (value < 0 || value > most)
        herd_fail(line->cx, "%s is %g, but must be from 0 to %g", key, value, most);
    return value;
}

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    self *s = (self *)c;
    int cells = herd_line_dim(line, "cell-dim");
    float gate = setting(line, "sigmoid-self-repair-threshold", 0.05F, 0.25F);
    float cell = setting(line, "tanh-self-repair-threshold", 0.2F, 1);
    float scale = setting(line, "self-repair-scale", 1e-5F, 0.1F);
    const float repair[] = {gate, gate, cell, gate, cell, scale, scale, scale, scale, scale};
    s->self_repair = (herd_vec){herd_memdup(cx, repair, sizeof repair), HERD_LEN(repair)};
    s->peepholes =
        herd_random_mat(cx, rng, PEEPHOLES, cells, 0, herd_line_float(line, "param-stddev", 1));
    s->value_sum = herd_dmat_new(cx, GATES, cells);
    s->deriv_sum = herd_dmat_new(cx, GATES, cells);
    s->self_repaired = herd_dvec_new(cx, GATES);
}

static void validate(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    int cells = s->peepholes.cols;
    if (s->peepholes.rows != PEEPHOLES || s->value_sum.rows != GATES ||
        s->deriv_sum.rows != GATES || s->value_sum.cols != cells || s->deriv_sum.cols != cells ||
        s->self_repair.n != 2 * GATES || s->self_repaired.n != GATES || cells > HERD_MAX_DIM) {
        herd_fail(cx, "its arrays do not have the shapes of an LSTM with %d cells", cells);
        return;
    }
    c->input_dim = 5 * cells + (s->use_dropout ? 3 : 0);
    c->output_dim = 2 * cells;
    s->natural = (herd_natural_gradient_config){
        .enabled = true, .rank = 20, .update_period = 2, .history = 1000, .alpha = 4};
}

static void convert(self *s, void (*convert_one)(herd_dvec v, double count)) {
    convert_one(herd_dmat_flat(s->value_sum), s->count);
    convert_one(herd_dmat_flat(s->deriv_sum), s->count);
    convert_one(s->self_repaired, s->count * s->peepholes.cols);
}

static void unpack(herd_component *c) {
    convert((self *)c, herd_averages_to_sums);
}

static void pack(herd_component *c) {
    convert((self *)c, herd_sums_to_averages);
}

static void describe(herd_text *text, const herd_component *c) {
    const self *s = (const self *)c;
    int cells = s->peepholes.cols;
    herd_text_printf(text, ", cell-dim=%d, use-dropout=%s", cells,
                     s->use_dropout ? "true" : "false");
    for (int i = 0; i < PEEPHOLES; i++)
        herd_describe_rms(text, peephole_names[i], herd_mat_block(s->peepholes, i, 1, 0, cells));
    if (s->count > 0)
        herd_text_printf(text, ", count=%.3g", s->count);
    for (int i = 0; i < GATES; i++) {
        herd_text_printf(text, ", %s={ self-repair-lower-threshold=%g, self-repair-scale=%g",
                         gate_names[i], s->self_repair.v[i], s->self_repair.v[GATES + i]);
        if (s->count != 0) {
            herd_text_printf(text, ", self-repaired-proportion=%g",
                             (float)(s->self_repaired.v[i] / (s->count * cells)));
            herd_describe_percentiles(text, "value-avg", herd_dmat_row(s->value_sum, i),
                                      1 / s->count);
            herd_describe_percentiles(text, "deriv-avg", herd_dmat_row(s->deriv_sum, i),
                                      1 / s->count);
        }
        herd_text_printf(text, " }");
    }
}

typedef struct {
    herd_weights peepholes;
    herd_stats stats;
    herd_view repair_sign;
    herd_preconditioner *natural;
} bound;

static void bind(herd_binder *b, herd_component *c, void *state) {
    self *s = (self *)c;
    bound *d = state;
    int cells = s->peepholes.cols;
    d->peepholes = herd_bind_weights(b, PEEPHOLES, cells);
    d->stats = herd_bind_stats(b, HERD_LSTM_STATS, cells);
    d->repair_sign = herd_bind_memory(b, HERD_F32, GATES, cells);
    d->natural = herd_bind_natural_gradient(b, cells, s->natural);
    herd_view sums = d->stats.sums;
    herd_link_weights(b, d->peepholes.value, s->peepholes, false);
    herd_link_table(b, herd_rows(sums, HERD_LSTM_VALUES, GATES), s->value_sum);
    herd_link_table(b, herd_rows(sums, HERD_LSTM_SLOPES, GATES), s->deriv_sum);
    herd_link_count(b, herd_rows(sums, HERD_LSTM_COUNT, 1), &s->count);
    for (int g = 0; g < GATES; g++)
        herd_link_total(b, herd_rows(sums, HERD_LSTM_REPAIRS + g, 1), &s->self_repaired.v[g]);
}

herd_view herd_lstm_peepholes(const herd_device_component *cell) {
    return ((const bound *)cell->state)->peepholes.value;
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    HERD_EMIT(p, lstm, .y = io->y, .x = io->x,
              .peepholes = ((const bound *)state)->peepholes.value);
}

/* Marks the gates whose mean derivative is below their threshold. lstm_back then repairs them. */
static void prepare_self_repair(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    herd_self_repair_mask_op op = {.repair_sign = d->repair_sign,
                                   .slopes = herd_rows(d->stats.sums, HERD_LSTM_SLOPES, GATES),
                                   .count = herd_rows(d->stats.sums, HERD_LSTM_COUNT, 1),
                                   .high = INFINITY,
                                   .extra_count = 1,
                                   .chance = 1,
                                   .block = d->repair_sign.cols,
                                   .rng_key = io->rng_key};
    memcpy(op.low, ((const self *)io->device_component->c)->self_repair.v, GATES * sizeof(float));
    if (!io->device_component->plain)
        herd_emit(p, HERD_OP_self_repair_mask, &op);
}

static herd_lstm_inputs inputs(const bound *d, const herd_pass *io) {
    herd_lstm_inputs in = {.peepholes = d->peepholes.value,
                           .repair_sign = d->repair_sign,
                           .x = io->x,
                           .dy = io->dy,
                           .repair = {0}};
    memcpy(in.repair, ((const self *)io->device_component->c)->self_repair.v + GATES,
           sizeof in.repair);
    return in;
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    int cols = GATES * ((const bound *)state)->repair_sign.cols, masks = io->dx.cols - cols;
    HERD_EMIT(p, lstm_back, .dx = herd_cols(io->dx, 0, cols), .in = inputs(state, io));
    if (masks)
        HERD_EMIT(p, gather, .y = herd_cols(io->dx, cols, masks),
                  .x = herd_mix_zero(io->dx.rows, masks));
}

/* A padded matrix as one row. */
static herd_view flat(herd_view m) {
    return (herd_view){.v = m.v,
                       .rows = 1,
                       .cols = m.rows * m.stride,
                       .stride = m.rows * m.stride,
                       .type = m.type};
}

herd_lstm_learn_op herd_lstm_learning(herd_program *p, const herd_pass *io) {
    const bound *d = io->device_component->state;
    return (herd_lstm_learn_op){herd_scratch_of(p, HERD_F32, PEEPHOLES, d->repair_sign.cols),
                                d->stats.delta, inputs(d, io)};
}

static herd_view gradient_of(herd_program *p, const herd_pass *io) {
    if (io->memo && io->memo->v)
        return *io->memo;
    herd_lstm_learn_op op = herd_lstm_learning(p, io);
    herd_emit(p, HERD_OP_lstm_learn, &op);
    return op.gradient;
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    herd_view gradient = gradient_of(p, io);
    if (!io->device_component->learns)
        return;
    herd_view factor = io->device_component->rate;
    gradient = herd_precondition(p, d->natural, gradient, &factor);
    HERD_EMIT(p, sum_cols, .sums = flat(d->peepholes.delta), .x = herd_mix_of(flat(gradient)),
              .factor = factor, .accumulate = io->accumulating);
}

const herd_math herd_lstm_math = {.size = sizeof(bound),
                                  .bind = bind,
                                  .forward = forward,
                                  .prepare = prepare_self_repair,
                                  .backward = backward,
                                  .learn = learn};

HERD_COMPONENT_TYPE(LstmNonlinearity, self, fields, .flags = HERD_UPDATABLE,
                    .info = "input-dim output-dim rates *", .init = init, .validate = validate,
                    .unpack = unpack, .pack = pack, .describe = describe, .math = &herd_lstm_math);
