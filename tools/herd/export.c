/* herd export: writes a network as an ONNX model. */
#include "onnx/export.h"

#include "base/log.h"
#include "base/options.h"
#include "model/nnet_io.h"
#include "tools/programs.h"

void herd_main_export(herd_ctx *cx, char **argv) {
    herd_export_options options = {.output = "output", .subsampling = 1};
    const char *model, *file;
    bool use_priors = false;
    const herd_opt opts[] = {
        HERD_ABOUT(
            "Writes a network as an ONNX model with standard operators. By default it computes\n"
            "what nnet3-compute gives for a whole utterance in one chunk."),
        HERD_OPT("output-node", &options.output, "the node to compute, which may be a hidden one"),
        HERD_OPT("frame-subsampling-factor", &options.subsampling,
                 "input frames for each output frame; 3 for most chain models"),
        HERD_OPT("use-priors", &use_priors, "subtract the logarithms of a .mdl's priors"),
        HERD_OPT("streaming", &options.streaming,
                 "take an utterance chunk by chunk, with the state as further inputs and outputs"),
        HERD_OPT("xvector", &options.xvector,
                 "give one output for the utterance, as nnet3-xvector-compute does"),
        HERD_ARG("nnet-in", &model, "network or acoustic model"),
        HERD_ARG("onnx-out", &file, "where to write the ONNX model"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    if (options.subsampling < 1 || options.subsampling > HERD_MAX_SHIFT)
        herd_fail(cx, "--frame-subsampling-factor must be from 1 to %d", HERD_MAX_SHIFT);
    if (options.xvector && (options.streaming || options.subsampling > 1))
        herd_fail(cx, "--xvector gives one output, so it cannot go with --streaming or "
                      "--frame-subsampling-factor");
    herd_am am = use_priors ? herd_am_load(cx, model) : herd_am_load_any(cx, model);
    if (herd_error(cx))
        return;
    if (use_priors && am.priors.n) {
        herd_check_priors(cx, am.net, am.priors);
        options.priors = am.priors;
    } else if (use_priors) {
        HERD_WARN("%s has no priors, as is usual for a chain model, so none are subtracted.",
                  model);
    }
    herd_onnx *graph = herd_export_onnx(cx, am.net, &options);
    herd_blame(cx, "%s", model);
    herd_onnx_save(graph, file);
}
