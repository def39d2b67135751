#include "tools/training.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "distributed/average.h"
#include "egs/pipeline.h"
#include "train/evaluate.h"
#include "train/profile.h"

herd_opt herd_training_options(herd_ctx *cx, herd_training *t) {
    *t = (herd_training){.device_options = {.use_gpu = "yes", .precision = ""},
                         .settings = herd_train_defaults(),
                         .binary = true,
                         .fuse = true,
                         .averaging = "auto",
                         .started = herd_now()};
    const herd_opt opts[] = {
        HERD_OPT("binary", &t->binary, "write binary rather than text"),
        herd_trainer_flags(cx, &t->settings),
        HERD_OPT("profile", &t->profile, "run ops one at a time, and log what each costs"),
        HERD_OPT("fuse", &t->fuse, "merge ops where a pattern allows; false is slower, for checks"),
        herd_device_flags(cx, &t->device_options),
        HERD_OPT("num-gpus", &t->gpus,
                 "workers that share the job; 0 for as many as herd run granted"),
        HERD_OPT("average-period", &t->average_period,
                 "each worker's minibatches between averages; 0 to choose by timing"),
        HERD_OPT("averaging", &t->averaging, HERD_TRANSPORT_HELP),
        HERD_OPT("share-gpus", &t->share_gpus,
                 "let workers share a card if there are too few, for checks"),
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

herd_trainer *herd_training_start(herd_ctx *cx, herd_training *t, herd_dev *dev, herd_nnet *net,
                                  herd_objective_maker maker) {
    herd_objective *objective = dev ? maker.make(cx, dev, net, maker.arg) : NULL;
    if (herd_error(cx))
        return NULL;
    t->settings.mode = t->profile ? HERD_RUN_PROFILED : HERD_RUN_RECORDED;
    t->settings.unfused = !t->fuse;
    herd_trainer *trainer = herd_trainer_new(cx, dev, net, objective, &t->settings);
    herd_engine_name_sources(herd_trainer_engine(trainer), t->model, t->egs);
    return herd_error(cx) ? NULL : trainer;
}

void herd_training_finish(herd_ctx *cx, const herd_training *t, herd_trainer *trainer,
                          const herd_job_result *job) {
    herd_engine *engine = herd_trainer_engine(trainer);
    herd_device_net *device_net = herd_engine_device_net(engine);
    expect_examples(cx, t->egs, job->frames != 0);
    herd_device_net_download(device_net);
    herd_nnet_save(cx, device_net->net, t->trained, t->binary);
    if (herd_error(cx))
        return;
    HERD_LOG("Wrote model to %s", t->trained);
    if (t->profile)
        herd_log_profile(cx, device_net->dev, herd_engine_costs(engine));
    herd_log_job_speed(job);
}

void herd_training_run(herd_ctx *cx, herd_training *t, herd_objective_maker maker) {
    int workers = herd_training_workers(cx, t);
    if (workers > 1) {
        herd_training_run_data_parallel(cx, t, maker, workers);
        return;
    }
    /* CUDA makes and frees eight queues to the card by default, and a job has two streams. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "2", 0);
    herd_loader *loader = herd_loader_open_rspecifier(cx, t->egs);
    herd_nnet *net;
    herd_dev *dev = herd_device_open_with_model(cx, t->device_options, t->model, &net);
    herd_trainer *trainer = herd_training_start(cx, t, dev, net, maker);
    if (!trainer)
        return;
    herd_job_result job = herd_trainer_run(trainer, &t->settings, loader, t->started);
    herd_training_finish(cx, t, trainer, &job);
    /* All is written, and the system takes a GPU back faster than we could return its pieces. */
    if (dev->concurrent && !herd_error(cx) && fflush(NULL) == 0)
        _exit(herd_status(cx));
}

herd_opt herd_scoring_options(herd_ctx *cx, herd_scoring *s) {
    *s = (herd_scoring){
        {.use_gpu = "no", .precision = ""}, .batchnorm_test_mode = true, .dropout_test_mode = true};
    const herd_opt opts[] = {
        HERD_OPT("batchnorm-test-mode", &s->batchnorm_test_mode,
                 "normalise by the stored statistics, and not by each minibatch's"),
        HERD_OPT("dropout-test-mode", &s->dropout_test_mode, "replace random masks by their mean"),
        HERD_IGNORED("collapse-model", bool),
        HERD_IGNORED("debug-computation", bool),
        herd_device_flags(cx, &s->device_options),
    };
    return HERD_GROUP_OF(cx, opts);
}

herd_scores herd_scoring_run(herd_ctx *cx, herd_scoring *s, herd_objective_maker maker) {
    herd_loader *loader = herd_loader_open_rspecifier(cx, s->egs);
    herd_dev *dev = herd_device_open_with_model(cx, s->device_options, s->model, &s->net);
    s->objective = dev ? maker.make(cx, dev, s->net, maker.arg) : NULL;
    if (herd_error(cx))
        return (herd_scores){0};
    herd_nnet_set_test_mode(s->net,
                            (s->batchnorm_test_mode ? HERD_BATCH_NORM : 0) |
                                (s->dropout_test_mode ? HERD_RANDOM : 0),
                            true);
    herd_evaluator *evaluator = herd_evaluator_new(cx, dev, s->net, s->objective, HERD_FOR_OUTPUTS);
    herd_engine_name_sources(herd_evaluator_engine(evaluator), s->model, s->egs);
    herd_scores scores = herd_evaluate(evaluator, cx, loader);
    expect_examples(cx, s->egs, scores.n && scores.v[0].weight != 0);
    return herd_error(cx) ? (herd_scores){0} : scores;
}
