/* herd cut-egs and herd fetch-corpus, which work on the egs folder of a run in direct mode. */
#include "base/log.h"
#include "base/options.h"
#include "base/text.h"
#include "corpus/source.h"
#include "corpus/supervision_store.h"
#include "tools/programs.h"

void herd_main_cut_egs(herd_ctx *cx, char **argv) {
    herd_corpus_selection selection = {0};
    const char *folder = "", *which = "";
    herd_strings outputs = {0};
    const herd_opt opts[] = {
        HERD_ABOUT(
            "Writes the examples that herd train cuts in direct mode for an archive or a set."),
        HERD_OPT("epoch", &selection.epoch, "the epoch, from 0; each has chunks of its own"),
        HERD_OPT("srand", &selection.seed, "seed for the order of the examples"),
        HERD_OPT("n", &selection.limit, "the most examples of an archive to write; 0 writes all"),
        HERD_ARG("egs-dir", &folder, "the egs folder of a run in direct mode"),
        HERD_ARG("which", &which,
                 "an archive's number, valid_diagnostic, train_diagnostic or combine"),
        HERD_ARG("egs-out", HERD_PUSH(cx, outputs), "wspecifier for the examples"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    if (!herd_corpus_is_saved(cx, folder))
        herd_fail(cx, "%s is not the egs folder of a run in direct mode: it has no corpus.index",
                  folder);
    if (selection.limit < 0)
        herd_fail(cx, "--n must not be negative");
    selection.set = herd_parse_int(which, &selection.archive) ? NULL : which;
    herd_corpus *corpus = herd_corpus_load(cx, folder);
    if (herd_error(cx))
        return;
    herd_filter *egs = herd_corpus_egs(cx, corpus, selection);
    herd_egs_write(egs, outputs, NULL);
    if (!herd_error(cx))
        HERD_LOG("Wrote %lld examples", egs->given);
}

void herd_main_fetch_corpus(herd_ctx *cx, char **argv) {
    const char *path = "";
    const herd_opt opts[] = {
        HERD_ABOUT("Brings a corpus into this PC's cache. herd train starts this on each PC."),
        HERD_ARG("corpus-conf", &path, "the file corpus.conf of a run's egs folder"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_corpus_options options = herd_corpus_options_load(cx, path);
    herd_corpus *corpus = herd_corpus_open_inputs(cx, &options);
    if (!herd_is_chain_corpus(&options) || herd_store_is_finished(cx, options.labels))
        herd_corpus_open_labels(cx, corpus);
    if (!herd_error(cx))
        herd_corpus_fetch(corpus);
}
