#include "train/evaluate.h"

#include <inttypes.h>

struct herd_evaluator {
    herd_ctx *cx;
    herd_engine *engine;
    herd_scores totals;
    int64_t minibatches;
};

static void on_result(void *arg, const herd_result *result) {
    herd_evaluator *e = arg;
    HERD_EACH (score, result->scores) {
        if (!isfinite(score->objective))
            herd_fail(e->cx, "minibatch %" PRId64 ": the objective for '%s' is not finite",
                      result->tag, score->name);
        herd_scores_add(e->cx, &e->totals, *score);
    }
}

herd_evaluator *herd_evaluator_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                                   herd_objective *objective, herd_purpose purpose) {
    herd_evaluator *e = HERD_NEW(cx, herd_evaluator, 1);
    e->cx = cx;
    e->engine = herd_engine_new(
        cx, dev, net,
        (herd_engine_settings){
            .purpose = purpose, .objective = objective, .on_result = on_result, .arg = e});
    return e;
}

herd_engine *herd_evaluator_engine(const herd_evaluator *e) {
    return e->engine;
}

void herd_evaluator_add(herd_evaluator *e, const herd_batch *batch) {
    herd_control control = {.seed = herd_hash((uint32_t)e->minibatches)};
    herd_engine_run(e->engine, batch, control, false, e->minibatches++);
}

herd_scores herd_evaluator_take(herd_evaluator *e, herd_ctx *cx) {
    herd_scores taken = {0};
    herd_engine_drain(e->engine);
    HERD_EACH (total, e->totals) {
        herd_scores_add(cx, &taken, *total);
        herd_release((void *)total->name);
    }
    e->totals.n = 0;
    e->minibatches = 0;
    return taken;
}

herd_scores herd_evaluate(herd_evaluator *e, herd_ctx *cx, herd_loader *loader) {
    for (const herd_batch *batch; !herd_error(e->cx) && (batch = herd_loader_next(loader));)
        herd_evaluator_add(e, batch);
    return herd_evaluator_take(e, cx);
}

void herd_log_frame_scores(const herd_nnet *net, herd_scores scores, bool accuracy) {
    HERD_EACH (s, scores) {
        bool quadratic = net->nodes.v[herd_nnet_find_node(net, s->name)].quadratic;
        HERD_LOG_TOTAL("Overall %s for '%s' is %g per frame, over %g frames.",
                       quadratic ? "objective" : "log-likelihood", s->name,
                       s->objective / s->weight, s->weight);
    }
    for (int i = 0; accuracy && i < scores.n; i++)
        HERD_LOG_TOTAL("Overall accuracy for '%s' is %g per frame, over %g frames.",
                       scores.v[i].name, scores.v[i].correct / scores.v[i].labelled,
                       scores.v[i].labelled);
}
