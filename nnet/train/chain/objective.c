#include "train/chain/objective.h"

#include "base/text.h"
#include "train/chain/denominator.h"
#include "train/chain/numerator.h"
#include "train/objective_log.h"

/* Above the salts of all nodes, and below those of constraints. */
#define PENALTY_SALTS 0x70000000U

typedef struct {
    const char *language, *file;
    herd_den_graph tables;
} graph;

/* One supervised output of the minibatch that was described last. */
typedef struct {
    herd_numerator tables;
    herd_numerator_room room;
    int graph;
} supervision;

typedef struct {
    herd_objective base;
    herd_ctx *cx;
    herd_dev *dev;
    herd_chain_settings settings;
    HERD_LIST(graph) graphs;
    HERD_LIST(supervision) supervisions;
    int64_t scored, skipped;
} chain_objective;

typedef struct {
    const char *name, *xent_name;
    bool generic;
    herd_numerator_op numerator;
    herd_view weight, row_weights; /* In the inbox. */
    /* In the outbox; xent and squares are optional. */
    herd_view chain_totals, weighed, xent, squares;
} planned_output;

herd_chain_settings herd_chain_defaults(void) {
    return (herd_chain_settings){
        .graph = "", .leak = 1e-5F, .out_of_range = 0.01F, .apply_deriv_weights = true};
}

herd_opt herd_chain_options(herd_ctx *cx, herd_chain_settings *s) {
    const herd_opt opts[] = {
        HERD_OPT("leaky-hmm-coefficient", &s->leak,
                 "the chance that a path of the denominator starts afresh at any frame"),
        HERD_OPT("xent-regularize", &s->xent,
                 "the weight of a cross-entropy objective at each output's -xent node"),
        HERD_OPT("l2-regularize", &s->l2, "the weight of a penalty on the squares of the outputs"),
        HERD_OPT("out-of-range-regularize", &s->out_of_range,
                 "the weight of a penalty on outputs beyond 30 either way"),
        HERD_OPT("lwf-scale", &s->lwf_scale, "learning without forgetting, which must be 0"),
        HERD_OPT("lwf-den-scale", &s->lwf_den_scale,
                 "learning without forgetting on the denominator, which must be 0"),
        HERD_IGNORED("numerator-graph-threads", int),
    };
    return HERD_GROUP_OF(cx, opts);
}

/* The value of `lang` in a key such as merged-7-64?lang=english&w=1. */
static const char *language_of(herd_ctx *cx, const herd_batch *batch) {
    const char *query = batch->key ? strrchr(batch->key, '?') : NULL;
    herd_strings pairs = herd_split(cx, query ? query + 1 : "", "&");
    HERD_EACH (pair, pairs)
        if (!strncmp(*pair, "lang=", strlen("lang=")))
            return *pair + strlen("lang=");
    return "default";
}

static const herd_batch *rename_outputs(herd_ctx *cx, const herd_batch *batch) {
    herd_batch *renamed = herd_memdup(cx, batch, sizeof *batch);
    herd_batch_io *io = herd_memdup(cx, batch->io, batch->count * sizeof *io);
    for (herd_batch_io *s = io; s < io + batch->count; s++)
        if (!strcmp(s->name, "output"))
            s->name = herd_format(cx, "output-%s", language_of(cx, batch));
    renamed->io = io;
    return renamed;
}

static int load_graph(chain_objective *o, const char *language, const char *file) {
    herd_ctx *scratch = herd_ctx_new(o->cx);
    herd_fst fst = herd_load_fst(scratch, file);
    graph *loaded = HERD_PUSH(o->cx, o->graphs);
    *loaded = (graph){.language = herd_strdup(o->cx, language), .file = file};
    if (!herd_error(o->cx)) {
        loaded->tables = herd_den_graph_new(o->cx, o->dev, &fst);
        herd_blame(o->cx, "%s", file);
    }
    herd_ctx_free(scratch);
    return o->graphs.n - 1;
}

static int graph_for(chain_objective *o, const herd_batch *batch) {
    if (!o->settings.by_language)
        return 0;
    herd_ctx *scratch = herd_ctx_new(o->cx);
    const char *language = language_of(scratch, batch);
    int i = 0;
    while (i < o->graphs.n && strcmp(o->graphs.v[i].language, language) != 0)
        i++;
    if (i == o->graphs.n)
        load_graph(o, language, herd_format(o->cx, "%s/%s.den.fst", o->settings.graph, language));
    herd_ctx_free(scratch);
    return i;
}

static void describe(herd_objective *self, const herd_batch *batch, int io_index, herd_ctx *cx,
                     herd_ints *key) {
    chain_objective *o = (chain_objective *)self;
    const herd_batch_io *s = &batch->io[io_index];
    if (!s->chain)
        herd_fail(cx, "these are frame-level examples, which the nnet3-chain programs cannot use");
    if (!s->chain || !s->frames || herd_error(cx))
        return;
    while (o->supervisions.n <= io_index)
        HERD_PUSH(o->cx, o->supervisions);
    supervision *own = &o->supervisions.v[io_index];
    herd_numerator_set(o->cx, &own->tables, s->chain, s->frames, batch->sequences);
    herd_blame(cx, "'%s'", s->name);
    if (herd_error(cx))
        return;
    own->room = herd_numerator_grow(own->room, &own->tables);
    own->graph = graph_for(o, batch);
    int sizes[] = {own->graph, s->chain->generic, own->room.states, own->room.arcs,
                   own->room.cells};
    for (int i = 0; i < HERD_LEN(sizes); i++)
        *HERD_PUSH(cx, *key) = sizes[i];
}

static const char *xent_output(herd_objective *self, herd_ctx *cx, const char *output) {
    return ((chain_objective *)self)->settings.xent != 0 ? herd_format(cx, "%s-xent", output)
                                                         : NULL;
}

/* The dot product of each row, for the host. */
static herd_view emit_dots(herd_program *p, herd_mix a, herd_view b) {
    herd_view scores =
        herd_buffer_new(p, HERD_OUTBOX, HERD_I32, b.rows, sizeof(herd_row_score) / sizeof(int));
    HERD_EMIT(p, score, .scores = scores, .y = a, .targets = herd_mix_of(b));
    return scores;
}

static void plan_derivative(const chain_objective *o, herd_program *p, herd_objective_io *io,
                            planned_output *out, herd_den_trellis trellis) {
    const herd_chain_settings *s = &o->settings;
    herd_view y = out->numerator.y;
    out->row_weights = herd_buffer_new(p, HERD_INBOX, HERD_F32, 1, y.rows);
    for (int i = 0; i < HERD_LEN(io->outputs) && io->outputs[i].node; i++)
        io->outputs[i].dy = herd_scratch(p, y.rows, y.cols);
    /* The penalty is doubled because it applies to half of the minibatches. */
    HERD_EMIT(p, chain_derivative, .dy = io->outputs[0].dy, .xent_dy = io->outputs[1].dy, .y = y,
              .posteriors = out->numerator.posteriors, .totals = out->chain_totals,
              .weight = out->weight, .row_weights = out->row_weights, .trellis = trellis,
              .l2 = s->l2, .xent = s->xent, .out_of_range = 2 * s->out_of_range,
              .rng_key = herd_program_rng_key(p, PENALTY_SALTS + io->io_index));
}

static void *plan(herd_objective *self, herd_program *p, herd_objective_io *io) {
    const chain_objective *o = (chain_objective *)self;
    const supervision *own = &o->supervisions.v[io->io_index];
    const graph *den = &o->graphs.v[own->graph];
    const herd_node *node = io->outputs[0].node, *xent = io->outputs[1].node;
    if (den->tables.pdfs > node->dim)
        herd_fail(p->cx,
                  "%s has %d pdfs, but '%s' has dimension %d in the examples and the network",
                  den->file, den->tables.pdfs, node->name, node->dim);
    int sequences = io->batch->sequences;
    herd_view y = herd_dense(p, io->outputs[0].y);
    planned_output *out = HERD_NEW(p->cx, planned_output, 1);
    out->name = node->name;
    out->generic = io->batch->io[io->io_index].chain->generic;
    out->weight = herd_buffer_new(p, HERD_INBOX, HERD_F32, 1, 1);
    out->weighed = herd_buffer_new(p, HERD_OUTBOX, HERD_F32, 1, 1);
    HERD_EMIT(p, gather, .y = out->weighed, .x = herd_mix_of(out->weight));

    out->numerator = herd_emit_numerator(p, own->room, y, sequences, io->backward || xent);
    herd_denominator_op denominator =
        herd_emit_denominator(p, &den->tables, y, sequences, o->settings.leak, io->backward);
    out->chain_totals = herd_buffer_new(p, HERD_OUTBOX, HERD_F64, 1, HERD_CHAIN_TOTALS);
    HERD_EMIT(p, chain_check, out->chain_totals, out->numerator.totals, denominator.totals);
    if (io->backward)
        plan_derivative(o, p, io, out, denominator.trellis);
    if (xent) {
        out->xent_name = xent->name;
        out->xent = emit_dots(p, io->outputs[1].y, out->numerator.posteriors);
    }
    if (o->settings.l2 != 0)
        out->squares = emit_dots(p, herd_mix_of(y), y);
    return out;
}

static void pack(herd_objective *self, const herd_program *p, const void *planned, void *inbox,
                 const herd_batch *batch, int io_index) {
    const chain_objective *o = (chain_objective *)self;
    const planned_output *out = planned;
    const herd_chain *chain = batch->io[io_index].chain;
    herd_numerator_pack(p, inbox, &out->numerator, &o->supervisions.v[io_index].tables);
    *(float *)herd_program_host(p, inbox, out->weight) = chain->weight;
    if (!out->row_weights.v)
        return;
    float *weights = herd_program_host(p, inbox, out->row_weights);
    bool given = o->settings.apply_deriv_weights && chain->deriv_weights;
    for (int r = 0; r < out->row_weights.cols; r++)
        weights[r] = given ? chain->deriv_weights[r] : 1;
}

static double total_of(const herd_program *p, const void *outbox, herd_view dots) {
    const herd_row_score *rows = herd_program_host(p, outbox, dots);
    double total = 0;
    for (int r = 0; r < dots.rows; r++)
        total += rows[r].objective;
    return total;
}

static void collect(herd_objective *self, const herd_program *p, const void *planned,
                    const void *outbox, herd_scores *scores) {
    enum { SCORE_IF_SKIPPED = -10 };
    chain_objective *o = (chain_objective *)self;
    const planned_output *out = planned;
    const double *chain_totals = herd_program_host(p, outbox, out->chain_totals);
    double weight = *(const float *)herd_program_host(p, outbox, out->weighed);
    double numerator = chain_totals[HERD_CHAIN_NUMERATOR],
           denominator = chain_totals[HERD_CHAIN_DENOMINATOR];
    bool failed = chain_totals[HERD_CHAIN_FAILED] != 0;
    herd_score score = {.name = out->name, .weight = weight * out->numerator.y.rows};
    /* Kaldi's logs leave the weight off a generic numerator, though its derivative has it. */
    score.objective = failed ? SCORE_IF_SKIPPED * score.weight
                             : (out->generic ? 1 : weight) * numerator - weight * denominator;
    if (out->squares.v && isfinite(numerator))
        score.penalty = -0.5 * o->settings.l2 * weight * total_of(p, outbox, out->squares);
    herd_scores_add(p->cx, scores, score);
    if (out->xent.v)
        herd_scores_add(
            p->cx, scores,
            (herd_score){.name = out->xent_name,
                         .objective = failed ? 0 : weight * total_of(p, outbox, out->xent),
                         .weight = score.weight});
    o->scored++;
    o->skipped += failed;
    if (failed)
        HERD_WARN("The forward-backward for '%s' failed, with log-probabilities of %g in the "
                  "numerator and %g in the denominator. The minibatch is skipped, and counts as %d "
                  "per frame.",
                  out->name, numerator, denominator, SCORE_IF_SKIPPED);
}

static void report(herd_objective *self) {
    chain_objective *o = (chain_objective *)self;
    if (o->skipped)
        HERD_WARN("%lld of %lld minibatches were skipped because their forward-backward failed.",
                  (long long)o->skipped, (long long)o->scored);
    o->scored = o->skipped = 0;
}

herd_objective *herd_chain_objective(herd_ctx *cx, herd_dev *dev, const herd_chain_settings *s) {
    chain_objective *o = HERD_NEW(cx, chain_objective, 1);
    *o = (chain_objective){.base = {.describe = describe,
                                    .xent_output = xent_output,
                                    .plan = plan,
                                    .pack = pack,
                                    .collect = collect,
                                    .report = report,
                                    .rename = s->by_language ? rename_outputs : NULL},
                           .cx = herd_ctx_new(cx),
                           .dev = dev,
                           .settings = *s};
    if (!(s->leak > 0 && s->leak < 1))
        herd_fail(cx, "--leaky-hmm-coefficient is %g, but must lie between 0 and 1", s->leak);
    if (!(s->out_of_range >= 0))
        herd_fail(cx, "--out-of-range-regularize is %g, but must not be negative", s->out_of_range);
    if (s->lwf_scale != 0 || s->lwf_den_scale != 0)
        herd_fail(cx, "Herd has no learning without forgetting, so --lwf-scale and "
                      "--lwf-den-scale must be 0. " HERD_USE_KALDI);
    if (!s->by_language)
        load_graph(o, "", s->graph);
    return &o->base;
}

void herd_log_chain_scores(herd_ctx *cx, herd_scores scores) {
    HERD_EACH (s, scores)
        herd_log_at(HERD_LEVEL_LOG, "PrintTotalStats", "nnet-chain-diagnostics.cc", __LINE__,
                    "Overall log-probability for '%s' is %s per frame, over %g frames.", s->name,
                    herd_score_text(cx, *s), s->weight);
}
