/* nnet3-show-progress. */
#include "egs/pipeline.h"
#include "model/info.h"
#include "tools/programs.h"
#include "train/combine.h"
#include "train/device_options.h"
#include "train/frame_objective.h"

typedef struct {
    const char *old_name, *new_name, *examples;
    int segments;
    bool accuracy, per_class;
    const herd_nnet *before, *after;
    herd_dev *dev;
    herd_batches batches;
    herd_dvec gains; /* In objective per frame, for each component. */
} path;

/* Adds each component's step times the gradient at a point between the two networks. */
static void add_segment(herd_ctx *cx, path *p, float position) {
    herd_nnet *net = herd_nnet_copy(cx, p->after);
    herd_nnet_scale(net, position);
    herd_nnet_add(net, 1 - position, p->before);
    herd_blame(cx, "%s does not match %s", p->old_name, p->new_name);
    if (herd_error(cx))
        return;
    herd_objective *objective = herd_frame_objective(cx, p->per_class);
    herd_evaluator *evaluator = herd_evaluator_new(cx, p->dev, net, objective, HERD_FOR_GRADIENT);
    herd_engine *engine = herd_evaluator_engine(evaluator);
    herd_engine_name_sources(engine, p->new_name, p->examples);
    herd_scores scores = herd_evaluate_batches(evaluator, cx, p->batches);
    int output = herd_scores_add(cx, &scores, (herd_score){.name = "output"});
    double frames = scores.v[output].weight;
    if (frames == 0)
        herd_fail(cx, "%s: the examples do not supervise 'output'", p->examples);
    if (herd_error(cx))
        return;
    herd_log_frame_scores(net, scores, p->accuracy);
    if (p->accuracy)
        objective->report(objective);
    HERD_LOG("At position %g, objf per frame is %g", position, scores.v[output].objective / frames);
    herd_device_net_download_delta(herd_engine_device_net(engine));
    herd_dvec to = herd_nnet_dots(cx, net, p->after), from = herd_nnet_dots(cx, net, p->before);
    for (int i = 0; i < from.n; i++)
        p->gains.v[i] += (to.v[i] - from.v[i]) / frames / p->segments;
}

static void log_gains(herd_ctx *cx, path *p, herd_device_options device_options) {
    if (p->segments < 1)
        herd_fail(cx, "--num-segments is %d, but must be positive", p->segments);
    p->dev = herd_device_open(cx, device_options);
    p->batches = herd_batches_load(herd_egs_open(cx, p->examples, HERD_ANY_EGS));
    p->gains = herd_dvec_new(cx, p->after->components.n);
    for (int s = 0; s < p->segments && !herd_error(cx); s++) {
        herd_ctx *scratch = herd_ctx_new(cx);
        add_segment(scratch, p, ((float)s + 0.5F) / (float)p->segments);
        herd_ctx_free(scratch);
    }
    if (!herd_error(cx))
        HERD_LOG("Total objf change per component is %s",
                 herd_per_component(cx, p->before, p->gains));
}

void herd_main_show_progress(herd_ctx *cx, char **argv) {
    herd_device_options device_options = {.use_gpu = "no", .precision = ""};
    path p = {.segments = 1, .accuracy = true};
    const herd_opt opts[] = {
        HERD_ABOUT("Shows how far each component moved between two networks and, given examples, "
                   "how much of the change in objective is due to it."),
        HERD_OPT("num-segments", &p.segments,
                 "points between the two models at which to take gradients"),
        HERD_OPT("compute-accuracy", &p.accuracy, "log the accuracy wherever a gradient is taken"),
        HERD_OPT("compute-per-dim-accuracy", &p.per_class, "log the accuracy of each class"),
        HERD_IGNORED("debug-computation", bool),
        herd_device_flags(cx, &device_options),
        HERD_ARG("old-nnet-in", &p.old_name, "the earlier model"),
        HERD_ARG("new-nnet-in", &p.new_name, "the later model"),
        HERD_OPTIONAL_ARG("examples", &p.examples, "rspecifier of minibatches"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    p.before = herd_nnet_load(cx, p.old_name);
    p.after = herd_nnet_load(cx, p.new_name);
    if (herd_error(cx))
        return;
    if (herd_nnet_parameter_count(p.before) != herd_nnet_parameter_count(p.after)) {
        HERD_WARN("The networks differ in size, so there is no progress to show.");
        return;
    }
    if (p.examples && *p.examples)
        log_gains(cx, &p, device_options);
    if (herd_error(cx))
        return;
    herd_log_progress(cx, p.before, p.after);
    herd_blame(cx, "%s does not match %s", p.new_name, p.old_name);
}
