#include "corpus/plan.h"

herd_rng herd_corpus_rng(const herd_corpus *corpus, const char *use, int64_t a, int64_t b) {
    herd_rng rng = herd_filter_rng(corpus->options.seed, use);
    rng = herd_rng_new((int64_t)(herd_random(&rng) + (uint64_t)a));
    return herd_rng_new((int64_t)(herd_random(&rng) + (uint64_t)b));
}

/* The last utterance that starts at or before a training frame. */
static int utterance_at(const herd_corpus *corpus, int64_t frame) {
    int low = 0, high = corpus->index.frames.n;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(corpus->starts[middle] <= frame ? &low : &high) = middle;
    }
    return low;
}

static int64_t piece_start(const herd_corpus *corpus, int64_t piece) {
    int64_t total = corpus->starts[corpus->index.frames.n];
    return (int64_t)((__int128)total * piece / ((int64_t)HERD_STRATA * corpus->index.archives));
}

herd_frame_spans herd_archive_spans(herd_ctx *cx, const herd_corpus *corpus, int epoch,
                                    int archive) {
    const int64_t *starts = corpus->starts;
    int archives = corpus->index.archives;
    herd_frame_spans spans = {0};
    for (int stratum = 0; stratum < HERD_STRATA; stratum++) {
        herd_rng rng = herd_corpus_rng(corpus, "pieces", epoch, stratum);
        int64_t rotation = herd_random_below(&rng, archives);
        int64_t piece = (int64_t)stratum * archives + (archive + rotation) % archives;
        int64_t first = piece_start(corpus, piece), end = piece_start(corpus, piece + 1);
        for (int u = utterance_at(corpus, first); first < end; u++) {
            int64_t stop = HERD_MIN(end, starts[u + 1]);
            if (stop > first)
                *HERD_PUSH(cx, spans) = (herd_frame_span){u, (int)(first - starts[u]),
                                                          (int)(stop - starts[u]), stratum};
            first = stop;
        }
    }
    return spans;
}

herd_frame_spans herd_whole_spans(herd_ctx *cx, const herd_corpus *corpus, herd_ints utterances) {
    herd_frame_spans spans = {0};
    HERD_EACH (u, utterances)
        if (corpus->index.frames.v[*u])
            *HERD_PUSH(cx, spans) =
                (herd_frame_span){.utterance = *u, .end = corpus->index.frames.v[*u]};
    return spans;
}
