#include "infer/posteriors.h"

#include "train/evaluate.h"

typedef struct {
    herd_objective base;
    herd_dvec sums;
} posterior_objective;

static void *plan(herd_objective *self, herd_program *p, herd_objective_io *io) {
    (void)self;
    herd_mix y = io->outputs[0].y;
    if (strcmp(io->outputs[0].node->name, "output") != 0)
        return NULL;
    herd_view posteriors = herd_scratch_of(p, HERD_F32, y.rows, y.cols);
    herd_view *sums = HERD_NEW(p->cx, herd_view, 1);
    *sums = herd_buffer_new(p, HERD_OUTBOX, HERD_F32, 1, y.cols);
    HERD_EMIT(p, softmax, .y = posteriors, .x = y);
    HERD_EMIT(p, sum_cols, .sums = *sums, .x = herd_mix_of(posteriors));
    return sums;
}

static void collect(herd_objective *self, const herd_program *p, const void *planned,
                    const void *outbox, herd_scores *scores) {
    (void)scores;
    herd_dvec total = ((posterior_objective *)self)->sums;
    const float *sums = planned ? herd_program_host(p, outbox, *(const herd_view *)planned) : NULL;
    for (int i = 0; sums && i < total.n; i++)
        total.v[i] += sums[i];
}

herd_dvec herd_posterior_sums(herd_ctx *cx, herd_dev *dev, herd_nnet *net, herd_loader *loader) {
    int dim = herd_nnet_dim(net, HERD_NODE_OUTPUT, "output");
    if (dim < 0)
        herd_fail(cx, "the network has no output named 'output'");
    if (herd_error(cx))
        return (herd_dvec){0};
    posterior_objective s = {{.plan = plan, .collect = collect}, herd_dvec_new(cx, dim)};
    herd_ctx *scratch = herd_ctx_new(cx);
    herd_evaluate(herd_evaluator_new(scratch, dev, net, &s.base, HERD_FOR_OUTPUTS), scratch,
                  loader);
    herd_ctx_free(scratch);
    return s.sums;
}
