/* The programs that train, score and combine chain models. Those whose names end in 2 have a
 * denominator graph for each language. */
#include "tools/combine.h"
#include "tools/programs.h"
#include "train/chain/objective.h"

static herd_objective *make_objective(herd_ctx *cx, herd_dev *dev, const herd_nnet *net,
                                      void *settings) {
    (void)net;
    return herd_chain_objective(cx, dev, settings);
}

/* Sets the defaults, and returns the row for the graph. */
static herd_opt graph_argument(herd_chain_settings *chain, bool by_language) {
    *chain = herd_chain_defaults();
    chain->by_language = by_language;
    if (by_language)
        return (herd_opt)HERD_ARG("den-fst-dir", &chain->graph, "folder of LANGUAGE.den.fst files");
    return (herd_opt)HERD_ARG("den-fst", &chain->graph, "denominator graph");
}

static void train(herd_ctx *cx, char **argv, bool by_language) {
    herd_training training;
    herd_chain_settings chain;
    const herd_opt opts[] = {
        HERD_ABOUT("Trains a network with the chain objective, for one pass over merged examples."),
        herd_chain_options(cx, &chain),
        HERD_OPT("apply-deriv-weights", &chain.apply_deriv_weights,
                 "scale each frame's derivative by its weight in the examples"),
        herd_training_options(cx, &training),
        HERD_ARG("raw-model-in", &training.model, "network to start from"),
        graph_argument(&chain, by_language),
        HERD_ARG("examples", &training.egs, "rspecifier of the minibatches"),
        HERD_ARG("raw-model-out", &training.trained, "where to write the result"),
    };
    if (herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        herd_training_run(cx, &training, (herd_objective_maker){make_objective, &chain});
}

void herd_main_chain_train(herd_ctx *cx, char **argv) {
    train(cx, argv, false);
}

void herd_main_chain_train2(herd_ctx *cx, char **argv) {
    train(cx, argv, true);
}

void herd_main_chain_compute_prob(herd_ctx *cx, char **argv) {
    herd_scoring scoring;
    herd_chain_settings chain;
    const herd_opt opts[] = {
        HERD_ABOUT("Logs a network's chain objective on merged examples."),
        herd_chain_options(cx, &chain),
        HERD_IGNORED("compute-accuracy", bool),
        HERD_IGNORED("compute-per-dim-accuracy", bool),
        herd_scoring_options(cx, &scoring),
        HERD_ARG("raw-model-in", &scoring.model, "network to score"),
        graph_argument(&chain, false),
        HERD_ARG("examples", &scoring.egs, "rspecifier of the minibatches"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_scores scores =
        herd_scoring_run(cx, &scoring, (herd_objective_maker){make_objective, &chain});
    if (herd_error(cx))
        return;
    scoring.objective->report(scoring.objective);
    herd_log_chain_scores(cx, scores);
}

static void combine(herd_ctx *cx, char **argv, bool by_language) {
    herd_combining combining;
    herd_chain_settings chain;
    const herd_opt opts[] = {
        HERD_ABOUT("Averages as many of the newest models as gives the best chain objective."),
        herd_chain_options(cx, &chain),
        graph_argument(&chain, by_language),
        herd_combining_options(cx, &combining),
    };
    if (herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        herd_combining_run(cx, &combining, (herd_objective_maker){make_objective, &chain});
}

void herd_main_chain_combine(herd_ctx *cx, char **argv) {
    combine(cx, argv, false);
}

void herd_main_chain_combine2(herd_ctx *cx, char **argv) {
    combine(cx, argv, true);
}
