#include "tools/training.h"

#include "train/evaluate.h"
#include "train/profile.h"

herd_opt herd_training_options(herd_ctx *cx, herd_training *t) {
    *t = (herd_training){
        {"yes", ""}, herd_train_defaults(), .binary = true, .fuse = true, .started = herd_now()};
    const herd_opt opts[] = {
        HERD_OPT("binary", &t->binary, "write binary rather than text"),
        herd_train_options(cx, &t->settings),
        HERD_OPT("profile", &t->profile, "run ops one at a time, and log what each costs"),
        HERD_OPT("fuse", &t->fuse, "merge ops where a pattern allows; false is slower, for checks"),
        herd_machine_options(cx, &t->machine),
    };
    return HERD_GROUP_OF(cx, opts);
}

/* Kaldi's programs exit with 1 when they are given nothing to do. */
static void expect_examples(herd_ctx *cx, const char *egs, bool any) {
    if (any || herd_error(cx))
        return;
    herd_fail(cx, "%s: there are no examples, or too few for a minibatch", egs);
    herd_set_status(cx, 1);
}

void herd_training_run(herd_ctx *cx, herd_training *t, herd_objective_maker maker) {
    herd_feed *feed = herd_feed_open(cx, t->egs);
    herd_nnet *net;
    herd_dev *dev = herd_machine_start(cx, t->machine, t->model, &net);
    herd_objective *objective = dev ? maker.make(cx, dev, net, maker.arg) : NULL;
    if (herd_error(cx))
        return;
    t->settings.mode = t->profile ? HERD_RUN_PROFILED : HERD_RUN_RECORDED;
    t->settings.unfused = !t->fuse;
    herd_trainer *trainer = herd_trainer_new(cx, dev, net, objective, &t->settings);
    herd_engine *engine = herd_trainer_engine(trainer);
    herd_engine_name_sources(engine, t->model, t->egs);
    herd_job job = herd_trainer_run(trainer, &t->settings, feed, t->started);
    expect_examples(cx, t->egs, job.frames != 0);
    herd_layers_download(herd_engine_layers(engine));
    herd_nnet_save(cx, net, t->trained, t->binary);
    if (herd_error(cx))
        return;
    HERD_LOG("Wrote model to %s", t->trained);
    if (t->profile)
        herd_log_profile(cx, dev, herd_engine_costs(engine), job.minibatches);
    herd_job_log_speed(&job);
}

herd_opt herd_scoring_options(herd_ctx *cx, herd_scoring *s) {
    *s = (herd_scoring){{"no", ""}, .batchnorm_test_mode = true, .dropout_test_mode = true};
    const herd_opt opts[] = {
        HERD_OPT("batchnorm-test-mode", &s->batchnorm_test_mode,
                 "normalise by the stored statistics, and not by each minibatch's"),
        HERD_OPT("dropout-test-mode", &s->dropout_test_mode, "replace random masks by their mean"),
        HERD_IGNORED("collapse-model", bool),
        HERD_IGNORED("debug-computation", bool),
        herd_machine_options(cx, &s->machine),
    };
    return HERD_GROUP_OF(cx, opts);
}

herd_scores herd_scoring_run(herd_ctx *cx, herd_scoring *s, herd_objective_maker maker) {
    herd_feed *feed = herd_feed_open(cx, s->egs);
    herd_dev *dev = herd_machine_start(cx, s->machine, s->model, &s->net);
    s->objective = dev ? maker.make(cx, dev, s->net, maker.arg) : NULL;
    if (herd_error(cx))
        return (herd_scores){0};
    herd_nnet_set_test_mode(s->net,
                            (s->batchnorm_test_mode ? HERD_BATCH_NORM : 0) |
                                (s->dropout_test_mode ? HERD_RANDOM : 0),
                            true);
    herd_evaluator *evaluator = herd_evaluator_new(cx, dev, s->net, s->objective, HERD_FOR_OUTPUTS);
    herd_engine_name_sources(herd_evaluator_engine(evaluator), s->model, s->egs);
    herd_scores scores = herd_evaluate(evaluator, cx, feed);
    expect_examples(cx, s->egs, scores.n && scores.v[0].weight != 0);
    return herd_error(cx) ? (herd_scores){0} : scores;
}
