/* nnet3-get-egs and nnet3-get-egs-dense-targets. */
#include "base/options.h"
#include "egs/get_egs.h"
#include "tools/programs.h"

static void get_egs(herd_ctx *cx, char **argv, bool dense_targets) {
    herd_get_egs_options options = herd_get_egs_defaults(dense_targets), *s = &options;
    herd_strings outputs = {0};
    herd_eg_format *f = &s->format;
    const herd_opt labelled[] = {
        HERD_ABOUT("Cuts utterances into examples whose outputs are labels with weights."),
        HERD_OPT("num-pdfs", &f->classes, "the number of classes; required"),
    };
    const herd_opt dense[] = {
        HERD_ABOUT("Cuts utterances into examples whose outputs are rows of a matrix."),
        HERD_OPT("num-targets", &f->classes, "if given, the dimension that targets must have"),
    };
    const herd_opt opts[] = {
        HERD_GROUP(s->dense ? dense : labelled, HERD_LEN(dense)),
        HERD_OPT("num-frames", &s->num_frames,
                 "the usual chunk size, then others; -1 for no cutting"),
        HERD_OPT("num-frames-overlap", &s->overlap, "frames that usual chunks should share"),
        HERD_OPT("left-context", &f->left, "input frames before each chunk"),
        HERD_OPT("right-context", &f->right, "input frames after each chunk"),
        HERD_OPT("left-context-initial", &f->left_initial,
                 "input frames before an utterance's first chunk, unless negative"),
        HERD_OPT("right-context-final", &f->right_final,
                 "input frames after an utterance's last chunk, unless negative"),
        HERD_OPT("frame-subsampling-factor", &f->subsampling, "input frames for each target"),
        HERD_OPT("compress", &f->compress, "compress the matrices, with loss"),
        HERD_OPT("online-ivectors", &s->ivectors, "table of i-vector matrices"),
        HERD_OPT("ivectors", &s->ivectors, "another name for --online-ivectors"),
        HERD_OPT("online-ivector-period", &f->ivector_period, "frames for each i-vector"),
        HERD_OPT("length-tolerance", &s->ivector_tolerance, "frames by which i-vectors may be off"),
        HERD_OPT("targets-length-tolerance", &s->target_tolerance,
                 "frames by which the targets may be off"),
        HERD_OPT("srand", &s->seed, "seed for the random choices"),
        HERD_ARG("features", &s->features, "rspecifier of the feature matrices"),
        HERD_ARG("targets", &s->targets,
                 s->dense ? "rspecifier of the target matrices" : "rspecifier of the posteriors"),
        HERD_ARG("egs-out", HERD_PUSH(cx, outputs), "wspecifier for the examples"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_filter *egs = herd_get_egs_source(cx, &options);
    if (!herd_error(cx))
        herd_egs_write(egs, outputs, NULL);
}

void herd_main_get_egs(herd_ctx *cx, char **argv) {
    get_egs(cx, argv, false);
}

void herd_main_get_egs_dense_targets(herd_ctx *cx, char **argv) {
    get_egs(cx, argv, true);
}
