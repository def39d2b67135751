/* nnet3-train and nnet3-compute-prob. */
#include "tools/programs.h"
#include "tools/training.h"
#include "train/evaluate.h"
#include "train/frame_objective.h"

static herd_objective *make_objective(herd_ctx *cx, herd_dev *dev, const herd_nnet *net,
                                      void *per_class) {
    (void)dev, (void)net;
    return herd_frame_objective(cx, *(bool *)per_class);
}

void herd_main_nnet3_train(herd_ctx *cx, char **argv) {
    herd_training training;
    bool per_class = false;
    const herd_opt opts[] = {
        HERD_ABOUT("Trains a network for one pass over merged examples."),
        herd_training_options(cx, &training),
        HERD_ARG("raw-model-in", &training.model, "network to start from"),
        HERD_ARG("examples", &training.egs, "rspecifier of the minibatches"),
        HERD_ARG("raw-model-out", &training.trained, "where to write the result"),
    };
    if (herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        herd_training_run(cx, &training, (herd_objective_maker){make_objective, &per_class});
}

void herd_main_compute_prob(herd_ctx *cx, char **argv) {
    herd_scoring scoring;
    bool accuracy = true, per_class = false;
    const herd_opt opts[] = {
        HERD_ABOUT("Logs a network's objective and accuracy on merged examples."),
        HERD_OPT("compute-accuracy", &accuracy,
                 "log the share of frames whose best class is right"),
        HERD_OPT("compute-per-dim-accuracy", &per_class, "log the accuracy of each class"),
        herd_scoring_options(cx, &scoring),
        HERD_ARG("raw-model-in", &scoring.model, "network to score"),
        HERD_ARG("examples", &scoring.egs, "rspecifier of the minibatches"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_scores scores =
        herd_scoring_run(cx, &scoring, (herd_objective_maker){make_objective, &per_class});
    if (herd_error(cx))
        return;
    herd_log_frame_scores(scoring.net, scores, accuracy);
    if (accuracy)
        scoring.objective->report(scoring.objective);
}
