#include "tests/support/transcript.h"

#include "io/matrix.h"
#include "tests/support/unit.h"

static void write_chain(herd_out *out, const herd_batch_io *io, int sequences) {
    const herd_chain *chain = io->chain;
    herd_write_format(out, "%g %d", chain->weight, chain->generic);
    if (chain->deriv_weights)
        herd_write_vec(out, (herd_vec){(float *)chain->deriv_weights, io->frames * sequences});
    assert_true(chain->count == sequences || (chain->count == 1 && !chain->generic));
    for (int i = 0; i < chain->count; i++) {
        assert_false(herd_fst_has_epsilons(&chain->fsts[i]));
        if (chain->generic)
            herd_write_fst(out, &chain->fsts[i]);
    }
    if (!chain->generic) { /* Each joining reverses the arcs, so only totals can be compared. */
        herd_fst all = herd_fst_concat(out->cx, herd_arena_new(out->cx), chain->fsts, chain->count);
        long labels = 0;
        for (int i = 0; i < herd_fst_arcs(&all); i++)
            labels += all.arcs[i].label;
        herd_write_format(out, "%d %d %ld", all.states, herd_fst_arcs(&all), labels);
    }
}

static void write_io(herd_out *out, const herd_batch *batch, int s) {
    const herd_batch_io *io = &batch->io[s];
    herd_write_format(out, "%s %d %d", io->name, io->cols, io->entries);
    herd_write_ints(out, io->times, io->frames);
    if (io->chain) {
        write_chain(out, io, batch->sequences);
        return;
    }
    int *frames = HERD_NEW(out->cx, int, io->frames);
    for (int i = 0; i < io->frames; i++)
        frames[i] = i;
    herd_mat m = herd_mat_new(out->cx, io->frames * batch->sequences, io->cols);
    herd_batch_dense(batch, s, frames, io->frames, m);
    for (int i = 0; i < m.rows * m.cols; i++)
        herd_write_format(out, "%a ", m.v[i]);
}

const char *herd_test_transcript(herd_ctx *cx, herd_loader *loader) {
    herd_out *out = herd_out_memory(cx, false);
    for (const herd_batch *batch; (batch = herd_loader_next(loader));) {
        herd_write_format(out, "%s %d\n", batch->key, batch->sequences);
        for (int s = 0; s < batch->count; s++)
            write_io(out, batch, s);
    }
    assert_no_error(cx);
    return herd_out_bytes(out, NULL);
}
