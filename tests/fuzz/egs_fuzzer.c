/* Archives of frame-level and chain examples: copied, merged, and fed as to a trainer. */
#include "egs/loader.h"
#include "egs/pipeline.h"
#include "tests/fuzz/fuzz.h"

static void write_all(herd_ctx *cx, const char *rspecifier) {
    herd_filter *egs = herd_egs_open(cx, rspecifier, HERD_ANY_EGS);
    for (herd_eg *eg; (eg = herd_egs_next(egs)); herd_eg_return(eg)) {
        herd_write_eg(herd_out_memory(cx, true), eg);
        herd_write_eg(herd_out_memory(cx, false), eg);
    }
}

static void expand(herd_ctx *cx, const herd_batch *batch, int index) {
    const herd_batch_io *io = &batch->io[index];
    int rows = io->frames * batch->sequences;
    if (io->entries >= 0)
        herd_batch_sparse(batch, index, HERD_NEW(cx, int, rows + 1),
                          HERD_NEW(cx, herd_entry, io->entries));
    if (io->chain || (int64_t)rows * io->cols > 100000)
        return;
    int *frames = HERD_NEW(cx, int, io->frames);
    for (int i = 0; i < io->frames; i++)
        frames[i] = i;
    herd_batch_dense(batch, index, frames, io->frames, herd_mat_new(cx, rows, io->cols));
}

static void feed_all(herd_ctx *cx, const char *rspecifier) {
    herd_loader *loader = herd_loader_open_rspecifier(cx, rspecifier);
    for (const herd_batch *batch; (batch = herd_loader_next(loader));)
        for (int i = 0; i < batch->count; i++)
            expand(cx, batch, i);
}

void fuzz(herd_ctx *cx, fuzz_input input) {
    const char *archive = herd_format(cx, "ark:%s", input.path);
    herd_filter *egs = herd_egs_open(cx, archive, HERD_ANY_EGS);
    herd_eg *first = herd_egs_next(egs);
    if (!first)
        return;
    const char *prefix = herd_is_chain(first) ? "herd nnet3-chain" : "herd nnet3";
    const char *merged = herd_format(cx,
                                     "ark:%s-copy-egs --frame-shift=1 %s ark:- | "
                                     "%s-merge-egs --minibatch-size=1:2 ark:- ark:- |",
                                     prefix, archive, prefix);
    /* Each use has its own outcome, so that one refusal does not hide the others. */
    for (int use = 0; use < 4; use++) {
        herd_ctx *own = herd_ctx_new(NULL);
        (use < 2 ? write_all : feed_all)(own, use % 2 ? merged : archive);
        herd_ctx_free(own);
    }
}
