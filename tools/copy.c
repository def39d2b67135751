/* nnet3-copy, nnet3-am-copy and nnet3-am-adjust-priors. */
#include "base/log.h"
#include "base/options.h"
#include "io/matrix.h"
#include "model/config.h"
#include "model/edit/edits.h"
#include "model/nnet_io.h"
#include "tools/programs.h"

typedef struct {
    bool binary, for_test;
    float learning_rate, scale;
    const char *config, *edits_file, *edits, *src, *dst;
} changes;

/* Parses the options that both copiers have, beside a program's own. */
static bool parse(herd_ctx *cx, char **argv, changes *c, const herd_opt *own, int count) {
    *c = (changes){.binary = true,
                   .for_test = false,
                   .learning_rate = -1,
                   .scale = 1,
                   .config = "",
                   .edits_file = "",
                   .edits = "",
                   .src = "",
                   .dst = ""};
    const herd_opt opts[] = {
        HERD_GROUP(own, count),
        HERD_OPT("binary", &c->binary, "write binary rather than text"),
        HERD_OPT("nnet-config", &c->config, "config whose nodes and components to add or replace"),
        HERD_OPT(
            "learning-rate", &c->learning_rate,
            "set each component's learning rate to this times its own factor, unless negative"),
        HERD_OPT("scale", &c->scale, "multiply the parameters and statistics by this"),
        HERD_OPT("edits-config", &c->edits_file, "file of edit directives, one a line"),
        HERD_OPT("edits", &c->edits, "edit directives, separated by ;"),
        HERD_OPT("prepare-for-test", &c->for_test,
                 "set every test mode, and merge neighbouring affine components"),
        HERD_ARG("nnet-in", &c->src, "model to read"),
        HERD_ARG("nnet-out", &c->dst, "where to write the model"),
    };
    return herd_parse_args(cx, argv, opts, HERD_LEN(opts));
}

/* Kaldi's two programs differ in whether they scale before or after the edits. */
static void apply(herd_nnet *net, const changes *c, bool scale_first) {
    if (*c->config)
        herd_nnet_configure_from(net, c->config, 0);
    if (c->learning_rate >= 0)
        herd_nnet_set_learning_rate(net, c->learning_rate);
    herd_nnet_scale(net, scale_first ? c->scale : 1);
    if (*c->edits_file)
        herd_nnet_edit(net, herd_load_text(net->cx, c->edits_file), c->edits_file);
    herd_nnet_edit(net, c->edits, "--edits");
    herd_nnet_scale(net, scale_first ? 1 : c->scale);
    if (c->for_test)
        herd_nnet_prepare_for_test(net);
}

void herd_main_copy(herd_ctx *cx, char **argv) {
    bool batch_norm_test_mode = false;
    const herd_opt opts[] = {
        HERD_ABOUT("Copies a network, or the network of an acoustic model, and may change it."),
        HERD_OPT("batchnorm-test-mode", &batch_norm_test_mode,
                 "the test mode of batch normalisation, unless preparing for test"),
    };
    changes c;
    if (!parse(cx, argv, &c, opts, HERD_LEN(opts)))
        return;
    herd_nnet *net = herd_nnet_load(cx, c.src);
    apply(net, &c, true);
    if (!c.for_test)
        herd_nnet_set_test_mode(net, HERD_BATCH_NORM, batch_norm_test_mode);
    herd_nnet_save(cx, net, c.dst, c.binary);
    if (!herd_error(cx))
        HERD_LOG("Copied the network of %s to %s", c.src, c.dst);
}

void herd_main_am_copy(herd_ctx *cx, char **argv) {
    bool raw = false;
    const char *new_net = "";
    const herd_opt opts[] = {
        HERD_ABOUT("Copies an acoustic model, and may change or replace its network."),
        HERD_OPT("raw", &raw, "write the network alone"),
        HERD_OPT("set-raw-nnet", &new_net,
                 "replace the model's network by this one, before any other change"),
        HERD_IGNORED("convert-repeated-to-block", bool),
    };
    changes c;
    if (!parse(cx, argv, &c, opts, HERD_LEN(opts)))
        return;
    herd_am am = herd_am_load(cx, c.src);
    if (*new_net)
        am.net = herd_nnet_load(cx, new_net);
    apply(am.net, &c, false);
    if (raw)
        herd_nnet_save(cx, am.net, c.dst, c.binary);
    else
        herd_am_save(cx, &am, c.dst, c.binary);
    if (!herd_error(cx))
        HERD_LOG("Copied %s%s to %s", raw ? "the network of " : "", c.src, c.dst);
}

void herd_main_am_adjust_priors(herd_ctx *cx, char **argv) {
    bool binary = true;
    const char *src = "", *posteriors = "", *dst = "";
    const herd_opt opts[] = {
        HERD_ABOUT("Sets an acoustic model's priors in proportion to summed posteriors."),
        HERD_OPT("binary", &binary, "write binary rather than text"),
        HERD_IGNORED("prior-floor", float),
        HERD_ARG("nnet-in", &src, "model to read"),
        HERD_ARG("posteriors-in", &posteriors, "vector with a sum for each pdf"),
        HERD_ARG("nnet-out", &dst, "where to write the model"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_am am = herd_am_load(cx, src);
    herd_vec counts = herd_load_vec(cx, posteriors);
    if (herd_error(cx))
        return;
    herd_am_set_priors(cx, &am, counts);
    herd_blame(cx, "%s", posteriors);
    herd_am_save(cx, &am, dst, binary);
    if (!herd_error(cx))
        HERD_LOG("Wrote the model with its new priors to %s", dst);
}
