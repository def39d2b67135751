/* herd make-supervision: what --cmd starts for each part of the lattices or training graphs. */
#include "base/options.h"
#include "base/text.h"
#include "steps/train/supervision_job.h"
#include "tools/programs.h"

void herd_main_make_supervision(herd_ctx *cx, char **argv) {
    herd_supervision_job job = {0};
    const char *options, *part;
    const herd_opt opts[] = {
        HERD_ABOUT("Stores one part of a corpus's chain supervision. herd train starts this."),
        HERD_ARG("options", &options, "the file of the corpus's options, which names the store"),
        HERD_ARG("chain-dir", &job.chain_dir, "folder of tree, 0.trans_mdl and normalization.fst"),
        HERD_ARG("source-dir", &job.source_dir, "folder of the lattices or training graphs"),
        HERD_ARG("part", &part, "which of their parts, from 1"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    if (!herd_parse_int(part, &job.part) || job.part < 1)
        herd_fail(cx, "the part is '%s', but must be a number from 1", part);
    job.options = herd_corpus_options_load(cx, options);
    herd_run_supervision_job(cx, &job);
}
