/* nnet3-combine, and the options and steps that it shares with nnet3-chain-combine. */
#include "tools/combine.h"

#include "egs/pipeline.h"
#include "tools/programs.h"
#include "train/frame_objective.h"

herd_opt herd_combining_options(herd_ctx *cx, herd_combining *c) {
    *c = (herd_combining){.device_options = {.use_gpu = "yes", .precision = ""},
                          .combination = {.max_evaluations = 30, .dropout_test_mode = true},
                          .binary = true,
                          .combined = ""};
    const herd_opt opts[] = {
        HERD_OPT("binary", &c->binary, "write binary rather than text"),
        HERD_OPT("max-objective-evaluations", &c->combination.max_evaluations,
                 "score about this many averages at most"),
        HERD_OPT("batchnorm-test-mode", &c->combination.batchnorm_test_mode,
                 "score with the stored statistics, and not with each minibatch's"),
        HERD_OPT("dropout-test-mode", &c->combination.dropout_test_mode,
                 "score with the mean of random masks"),
        herd_device_flags(cx, &c->device_options),
        HERD_ARG_LIST("nnet-in", &c->combination.models, "models, newest first"),
        HERD_ARG("examples", &c->combination.examples, "rspecifier of the minibatches to score"),
        HERD_ARG("nnet-out", &c->combined, "where to write the best average"),
    };
    return HERD_GROUP_OF(cx, opts);
}

void herd_combining_run(herd_ctx *cx, herd_combining *c, herd_objective_maker maker) {
    herd_nnet *newest;
    herd_dev *dev =
        herd_device_open_with_model(cx, c->device_options, c->combination.models.v[0], &newest);
    herd_objective *objective = dev ? maker.make(cx, dev, newest, maker.arg) : NULL;
    c->combination.batches =
        herd_batches_load(herd_egs_open(cx, c->combination.examples, HERD_ANY_EGS));
    const herd_nnet *best = herd_combine(cx, dev, newest, objective, &c->combination);
    herd_nnet_save(cx, best, c->combined, c->binary);
    if (!herd_error(cx))
        HERD_LOG("Wrote the combined model to %s", c->combined);
}

static herd_objective *make_objective(herd_ctx *cx, herd_dev *dev, const herd_nnet *net,
                                      void *arg) {
    (void)dev, (void)net, (void)arg;
    return herd_frame_objective(cx, false);
}

void herd_main_combine(herd_ctx *cx, char **argv) {
    herd_combining combining;
    const herd_opt opts[] = {
        HERD_ABOUT("Averages as many of the newest models as gives the best objective."),
        herd_combining_options(cx, &combining),
    };
    if (herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        herd_combining_run(cx, &combining, (herd_objective_maker){make_objective, NULL});
}
