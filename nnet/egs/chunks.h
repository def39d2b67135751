/* Cutting utterances into chunks, by the rules of Kaldi's UtteranceSplitter. Make one chunker, and
 * then call herd_cut for each utterance. */
#ifndef HERD_EGS_CHUNKS_H
#define HERD_EGS_CHUNKS_H

#include "base/ctx.h"
#include "base/random.h"

typedef struct {
    int first, frames;
} herd_chunk;

typedef HERD_LIST(herd_chunk) herd_chunks;
typedef struct herd_chunker herd_chunker;

/* `sizes` is --num-frames: the usual size, then others of which an utterance gets at most two; or
 * -1 for whole utterances. Sizes are rounded up, and chunks start, at multiples of `subsampling`.
 */
herd_chunker *herd_chunker_new(herd_ctx *cx, const char *sizes, int overlap, int subsampling);
/* The chunks in order, owned by cx. There are none if the utterance is too short. */
herd_chunks herd_cut(herd_ctx *cx, const herd_chunker *chunker, int frames, herd_rng *rng);

#endif
