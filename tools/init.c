/* nnet3-init and nnet3-am-init. */
#include "base/log.h"
#include "base/options.h"
#include "model/config.h"
#include "model/nnet_io.h"
#include "tools/programs.h"

void herd_main_init(herd_ctx *cx, char **argv) {
    bool binary = true;
    int seed = 0;
    const char *base = NULL, *config = "", *dst = "";
    const herd_opt opts[] = {
        HERD_ABOUT("Makes a raw network from a config, or adds the config to an existing one."),
        HERD_OPT("binary", &binary, "write binary rather than text"),
        HERD_OPT("srand", &seed, "seed of the initial weights"),
        HERD_OPTIONAL_ARG("existing-model-in", &base, "model to add to"),
        HERD_ARG("config-in", &config, "nodes and components; each replaces any of its name"),
        HERD_ARG("raw-nnet-out", &dst, "where to write the network"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_nnet *net = base ? herd_nnet_load(cx, base) : herd_nnet_new(cx);
    herd_nnet_configure_from(net, config, seed);
    herd_nnet_save(cx, net, dst, binary);
    if (!herd_error(cx))
        HERD_LOG("Wrote a network of %lld parameters to %s",
                 (long long)herd_nnet_parameter_count(net), dst);
}

void herd_main_am_init(herd_ctx *cx, char **argv) {
    bool binary = true;
    const char *tree = NULL, *transitions = "", *src = "", *dst = "";
    const herd_opt opts[] = {
        HERD_ABOUT(
            "Makes an acoustic model, without priors, from a transition model and a network."),
        HERD_OPT("binary", &binary, "write binary rather than text"),
        HERD_OPTIONAL_ARG("tree-in", &tree, "decision tree to make a transition model from"),
        HERD_ARG("trans-model-in", &transitions,
                 "file that starts with a transition model; after a tree, the topology"),
        HERD_ARG("raw-nnet-in", &src, "the network"),
        HERD_ARG("model-out", &dst, "where to write the model"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_am am = {.transitions = tree ? herd_transition_model_from_tree(cx, tree, transitions)
                                      : herd_transition_model_load(cx, transitions)};
    am.net = herd_nnet_load(cx, src);
    herd_am_save(cx, &am, dst, binary);
    if (herd_error(cx))
        return;
    int pdfs = herd_transition_model_pdf_count(&am.transitions);
    int outputs = herd_nnet_dim(am.net, HERD_NODE_OUTPUT, "output");
    if (pdfs != outputs)
        HERD_WARN("The transition model has %d pdfs, but the network has %d outputs.", pdfs,
                  outputs);
    HERD_LOG("Wrote an acoustic model to %s", dst);
}
