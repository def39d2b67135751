#include "corpus/chain_labels.h"

#include <stdlib.h>

#include "corpus/supervision_store.h"
#include "egs/compact_supervision.h"

/* The tolerances of nnet3-chain-get-egs, in output frames, and nnet3-chain-e2e-get-egs, in input
 * frames. */
enum { CHUNKS_TOLERANCE = 1, WHOLE_TOLERANCE = 4 };

void herd_write_supervised_chunk(herd_out *out, int first, const herd_supervision *supervision) {
    herd_ctx *cx = herd_ctx_new(out->cx);
    herd_out *body = herd_out_memory(cx, true);
    herd_write_compact_supervision(body, supervision);
    size_t size;
    const char *bytes = herd_out_bytes(body, &size);
    herd_write_varint(out, first);
    herd_write_varint(out, supervision->frames);
    herd_write_varint(out, size);
    herd_write_bytes(out, bytes, size);
    herd_ctx_free(cx);
}

static herd_record_source *open_store(herd_ctx *cx, const herd_corpus_options *options,
                                      const herd_data_dir *data) {
    return herd_store_source(cx, options->labels, data);
}

/* Finds the chunks, and leaves each one's supervision in its compact form until it is wanted. */
static void cut_chunks(herd_cutting *c, herd_record labels, herd_cut_utterance *u) {
    int step = c->options->format.subsampling;
    const uint8_t *bytes = herd_arena_copy(c->cx, c->arena, labels.bytes, labels.info.size);
    herd_byte_reader r = {bytes, bytes ? bytes + labels.info.size : NULL, false};
    int count = herd_read_varint(&r, labels.info.size);
    herd_byte_reader *bodies = HERD_ARENA_NEW(c->cx, c->arena, herd_byte_reader, count);
    for (int i = 0; bodies && i < count && !r.damaged; i++) {
        herd_chunk *chunk = HERD_PUSH(c->cx, u->chunks);
        chunk->first = herd_read_varint(&r, labels.info.rows);
        chunk->frames = herd_read_varint(&r, HERD_MAX_INDEX / step) * step;
        int size = herd_read_varint(&r, INT32_MAX);
        r.damaged |= size > r.end - r.at;
        bodies[i] = (herd_byte_reader){r.at, r.at + (r.damaged ? 0 : size), false};
        r.at = bodies[i].end;
    }
    if (r.damaged)
        herd_fail(c->cx, "the supervision of %s is damaged", u->utterance.key);
    u->supervision = bodies;
}

static herd_supervision *add_supervision(herd_ctx *cx, herd_eg *eg, const herd_eg_format *format,
                                         const herd_cut_utterance *u, int chunk) {
    herd_byte_reader r = ((const herd_byte_reader *)u->supervision)[chunk];
    herd_supervision s = herd_read_compact_supervision(cx, &r, &eg->bulk);
    int frames = u->chunks.v[chunk].frames / format->subsampling;
    if (r.damaged || !frames || (s.deriv_weights.n && s.deriv_weights.n != frames))
        herd_fail(cx, "the supervision of %s is damaged", u->utterance.key);
    s.frames = frames;
    herd_io io = {.name = "output", .supervision = herd_arena_copy(cx, &eg->arena, &s, sizeof s)};
    herd_indexes_add(cx, &eg->arena, &io.indexes, (herd_run){{0}, frames, format->subsampling});
    HERD_ARENA_ADD(cx, &eg->arena, eg->io, io);
    return herd_error(cx) ? NULL : io.supervision;
}

static void add_chunk_output(herd_ctx *cx, herd_eg *eg, const herd_eg_format *format,
                             const herd_cut_utterance *u, int chunk) {
    add_supervision(cx, eg, format, u, chunk);
}

static int subsampled(int frames, int step) {
    return (int)(((int64_t)frames + step - 1) / step);
}

static const char *chunks_mismatch(herd_ctx *cx, const herd_corpus_options *options,
                                   herd_record_info labels, int frames) {
    int step = options->format.subsampling;
    if (abs(subsampled(labels.rows, step) - subsampled(frames, step)) > CHUNKS_TOLERANCE)
        return herd_format(cx, "it has %d frames, but a lattice for %d", frames, labels.rows);
    return NULL;
}

/* The first of the allowed lengths that are nearest, each rounded up to whole output frames. */
static int allowed_length(const herd_corpus_options *options, int frames) {
    int step = options->format.subsampling, nearest = 0;
    for (const char *at = options->num_frames; *at;) {
        char *end;
        int length = subsampled((int)strtol(at, &end, 10), step) * step;
        if (!nearest || abs(length - frames) < abs(nearest - frames))
            nearest = length;
        at = end + (*end != '\0');
    }
    return nearest;
}

static const char *whole_mismatch(herd_ctx *cx, const herd_corpus_options *options,
                                  herd_record_info labels, int frames) {
    int length = allowed_length(options, frames), outputs = length / options->format.subsampling;
    if (abs(length - frames) > WHOLE_TOLERANCE)
        return herd_format(cx, "it has %d frames, and the nearest in allowed_lengths.txt is %d",
                           frames, length);
    if (labels.rows > outputs)
        return herd_format(cx, "its transcript needs %d output frames, and it has %d", labels.rows,
                           outputs);
    return NULL;
}

static void cut_whole(herd_cutting *c, herd_record labels, herd_cut_utterance *u) {
    cut_chunks(c, labels, u);
    HERD_EACH (chunk, u->chunks)
        chunk->frames = allowed_length(c->options, u->utterance.features.rows);
}

static void add_whole_output(herd_ctx *cx, herd_eg *eg, const herd_eg_format *format,
                             const herd_cut_utterance *u, int chunk) {
    herd_supervision *s = add_supervision(cx, eg, format, u, chunk);
    if (!s)
        return;
    s->deriv_weights = (herd_vec){HERD_ARENA_NEW(cx, &eg->bulk, float, s->frames), s->frames};
    HERD_EACH (weight, s->deriv_weights)
        *weight = 1;
}

const herd_label_type herd_chunk_supervision = {.name = "chunks",
                                                .kind = HERD_CHAIN_EGS,
                                                .open = open_store,
                                                .mismatch = chunks_mismatch,
                                                .cut = cut_chunks,
                                                .add_output = add_chunk_output};
const herd_label_type herd_whole_supervision = {.name = "whole",
                                                .kind = HERD_CHAIN_EGS,
                                                .open = open_store,
                                                .mismatch = whole_mismatch,
                                                .cut = cut_whole,
                                                .add_output = add_whole_output};
