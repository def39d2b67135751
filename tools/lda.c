/* nnet3-acc-lda-stats and nnet3-chain-acc-lda-stats, which are one program. */
#include "infer/lda_stats.h"

#include "egs/pipeline.h"
#include "tools/programs.h"
#include "train/device_options.h"

void herd_main_acc_lda_stats(herd_ctx *cx, char **argv) {
    bool binary = true;
    const char *examples = "", *dst = "";
    herd_lda_settings settings = {0};
    const herd_opt opts[] = {
        HERD_ABOUT("Gathers LDA statistics of a network's output, with the examples' classes."),
        HERD_OPT("binary", &binary, "write binary rather than text"),
        HERD_OPT("rand-prune", &settings.prune,
                 "raise smaller weights to this or drop them, at random, to save time"),
        HERD_OPT("srand", &settings.seed, "seed for --rand-prune"),
        HERD_ARG("raw-nnet-in", &settings.model, "network whose output is to be transformed"),
        HERD_ARG("examples", &examples, "rspecifier of the examples"),
        HERD_ARG("lda-stats-out", &dst, "where to write the statistics, for sum-lda-accs"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_nnet *net = herd_nnet_load(cx, settings.model);
    herd_lda_stats stats = herd_lda_accumulate(cx, herd_cpu_open(cx), net,
                                               herd_egs_open(cx, examples, HERD_ANY_EGS), settings);
    if (herd_error(cx))
        return;
    herd_out *out = herd_out_open(cx, dst, binary);
    herd_write_lda_stats(out, &stats);
    herd_out_close(out);
    if (!herd_error(cx))
        HERD_LOG("Wrote the statistics of %g frames in %lld examples to %s", stats.weight,
                 (long long)stats.examples, dst);
}
