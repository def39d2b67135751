#include "train/combine.h"

#include "egs/batch.h"

herd_batches herd_batches_load(herd_filter *egs) {
    herd_ctx *cx = egs->cx;
    herd_batches batches = {0};
    herd_thread_pool *thread_pool = herd_thread_pool_new(cx, 0);
    for (herd_eg *eg; (eg = herd_egs_next_unjoined(egs));) {
        const herd_batch *batch = herd_batch_of(cx, eg, thread_pool);
        herd_blame(cx, "%s", egs->name);
        *HERD_PUSH(cx, batches) = batch;
    }
    if (!batches.n)
        herd_fail(cx, "%s: there are no examples, or too few for a minibatch", egs->name);
    return herd_error(cx) ? (herd_batches){0} : batches;
}

herd_scores herd_evaluate_batches(herd_evaluator *e, herd_ctx *cx, herd_batches batches) {
    HERD_EACH (batch, batches)
        herd_evaluator_add(e, *batch);
    return herd_evaluator_take(e, cx);
}

/* An objective that asks for outputs and scores nothing. */
typedef struct {
    herd_objective base;
    const herd_nnet *net;
    bool chain;
} observer;

static const char *xent_branch(herd_objective *self, herd_ctx *cx, const char *output) {
    const observer *o = (observer *)self;
    const char *name = herd_format(cx, "%s-xent", output);
    return o->chain && herd_nnet_dim(o->net, HERD_NODE_OUTPUT, name) > 0 ? name : NULL;
}

static void *plan_nothing(herd_objective *self, herd_program *p, herd_objective_io *io) {
    (void)self, (void)p, (void)io;
    return NULL;
}

static void collect_nothing(herd_objective *self, const herd_program *p, const void *planned,
                            const void *outbox, herd_scores *scores) {
    (void)self, (void)p, (void)planned, (void)outbox, (void)scores;
}

void herd_recompute_stats(herd_dev *dev, herd_nnet *net, const herd_objective *objective,
                          herd_batches batches) {
    observer o = {{.xent_output = xent_branch,
                   .plan = plan_nothing,
                   .collect = collect_nothing,
                   .rename = objective->rename},
                  net,
                  false};
    for (int i = 0; batches.n && i < batches.v[0]->count; i++)
        o.chain |= batches.v[0]->io[i].chain != NULL;
    herd_ctx *scratch = herd_ctx_new(net->cx);
    herd_nnet_zero_stats(net);
    herd_evaluator *e = herd_evaluator_new(scratch, dev, net, &o.base, HERD_FOR_STATISTICS);
    herd_evaluate_batches(e, scratch, batches);
    herd_device_net_download(herd_engine_device_net(herd_evaluator_engine(e)));
    herd_ctx_free(scratch);
}

static void assign(herd_nnet *to, const herd_nnet *from) {
    herd_nnet_scale(to, 0);
    herd_nnet_add(to, 1, from);
}

typedef struct {
    const herd_combination *combination;
    herd_nnet *net; /* The network in its test modes, which the device holds. */
    unsigned test_modes;
    herd_evaluator *evaluator;
} scorer;

/* The objective per frame, summed over all outputs. */
static double score(const scorer *j) {
    herd_ctx *cx = j->net->cx;
    herd_scores scores = herd_evaluate_batches(j->evaluator, cx, j->combination->batches);
    double total = 0, weight = 0;
    HERD_EACH (s, scores) {
        total += s->objective + s->penalty;
        weight += s->weight;
    }
    if (!(weight > 0))
        herd_fail(cx, "%s: the examples have no weight", j->combination->examples);
    return total / weight;
}

static double score_other(const scorer *j, const herd_nnet *net) {
    assign(j->net, net);
    herd_nnet_set_test_mode(j->net, j->test_modes, true);
    herd_device_net_upload(herd_engine_device_net(herd_evaluator_engine(j->evaluator)));
    return score(j);
}

/* Turns the mean of `count` models into that of one more. */
static void extend_mean(herd_nnet *mean, herd_strings models, int count) {
    herd_ctx *scratch = herd_ctx_new(mean->cx);
    const herd_nnet *net = herd_nnet_load(scratch, models.v[count]);
    if (!herd_error(scratch)) {
        herd_nnet_scale(mean, (float)(count / (count + 1.0)));
        herd_nnet_add(mean, (float)(1 / (count + 1.0)), net);
        herd_blame(scratch, "%s does not match %s", models.v[count], models.v[0]);
    }
    herd_ctx_free(scratch);
}

/* Makes it the best model if it beats `highest`. Returns the higher of the two objectives. */
static double offer_moving_average(const scorer *j, double highest, herd_nnet *best) {
    const herd_nnet *net = herd_nnet_load(j->net->cx, j->combination->moving_average);
    double objective = herd_error(j->net->cx) ? 0 : score_other(j, net);
    if (herd_error(j->net->cx))
        return highest;
    HERD_LOG("The moving average has the objective function %g, so it is %s", objective,
             objective > highest ? "the final model" : "not used");
    if (objective > highest)
        assign(best, net);
    return fmax(objective, highest);
}

static void search(const scorer *j, herd_nnet *mean, herd_nnet *best) {
    herd_strings models = j->combination->models;
    int stride = (models.n - 1) / j->combination->max_evaluations + 1, best_count = 1;
    double first = score(j), highest = first;
    if (!herd_error(mean->cx))
        HERD_LOG("objective function using the last model is %g", first);
    for (int added = 1; added < models.n && !herd_error(mean->cx); added++) {
        extend_mean(mean, models, added);
        if (added % stride && added + 1 < models.n)
            continue;
        double objective = score_other(j, mean);
        if (herd_error(mean->cx))
            return;
        HERD_LOG("Combining last %d models, objective function is %g", added + 1, objective);
        if (objective > highest) {
            highest = objective;
            best_count = added + 1;
            assign(best, mean);
        }
    }
    if (j->combination->moving_average && !herd_error(mean->cx))
        highest = offer_moving_average(j, highest, best);
    if (!herd_error(mean->cx))
        HERD_LOG("Combining %d nnets, objective function changed from %g to %g", best_count, first,
                 highest);
}

herd_nnet *herd_combine(herd_ctx *cx, herd_dev *dev, herd_nnet *newest, herd_objective *objective,
                        const herd_combination *c) {
    herd_nnet *best = herd_nnet_copy(cx, newest);
    if (c->max_evaluations < 1)
        herd_fail(cx, "--max-objective-evaluations is %d, but must be positive",
                  c->max_evaluations);
    if (herd_error(cx))
        return best;
    herd_ctx *scratch = herd_ctx_new(cx);
    scorer j = {.combination = c,
                .net = herd_nnet_copy(scratch, newest),
                .test_modes = (c->batchnorm_test_mode ? HERD_BATCH_NORM : 0) |
                              (c->dropout_test_mode ? HERD_RANDOM : 0)};
    herd_nnet_set_test_mode(j.net, j.test_modes, true);
    j.evaluator = herd_evaluator_new(scratch, dev, j.net, objective, HERD_FOR_OUTPUTS);
    herd_engine_name_sources(herd_evaluator_engine(j.evaluator), c->models.v[0], c->examples);
    search(&j, newest, best);
    herd_ctx_free(scratch);

    bool normalises = false;
    HERD_EACH (component, best->components)
        normalises |= !!((*component)->type->flags & HERD_BATCH_NORM);
    if (normalises && !herd_error(cx))
        herd_recompute_stats(dev, best, objective, c->batches);
    return best;
}
