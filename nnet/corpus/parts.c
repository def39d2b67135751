#include "corpus/parts.h"

#include <limits.h>
#include <string.h>

#include "base/huge_pages.h"
#include "corpus/plan.h"
#include "corpus/read_ahead.h"
#include "corpus/scp_source.h"
#include "os/work_queue.h"

enum {
    LABEL_BYTES = 20,          /* Ample for a frame's label and chunks. Parts depend on it. */
    READ_AHEAD_DISTANCE = 256, /* In spans. */
};

typedef struct {
    herd_ctx *cx; /* Without a parent, since it passes from one thread to the other. */
    herd_arena *arena;
    herd_chunk_refs chunks;
} held_part;

struct herd_parts {
    herd_ctx *cx;
    const herd_corpus *corpus;
    herd_corpus_selection selection;
    herd_frame_spans archive; /* Empty for a set. */
    int count, given;
    held_part present;
    herd_work_queue *work_queue;

    /* Only the thread uses the rest, from a request until it has been waited for. */
    held_part reading;
    herd_record_reader *readers[HERD_CORPUS_TABLES];
    herd_read_ahead *read_ahead[HERD_CORPUS_TABLES];
};

/* The record must be the one that the survey saw, or this PC would train on other data. */
static herd_record read_record(herd_parts *p, int table, int utterance) {
    const herd_corpus *corpus = p->corpus;
    const herd_record_source *source = corpus->tables[table];
    const char *key = corpus->data.feats.v[utterance].key, *why;
    herd_record record = herd_record_read(p->readers[table], utterance, &why);
    if (why)
        herd_fail(p->reading.cx, "%s: the utterance %s can no longer be read: %s", source->name,
                  key, why);
    else if (herd_record_identity(source, record.info) !=
                 corpus->index.checksums[table].v[utterance] ||
             (table == HERD_FEATURES && record.info.rows != corpus->index.frames.v[utterance]))
        herd_fail(p->reading.cx,
                  "%s: the utterance %s has changed since %s was made. Restore it, or train afresh",
                  source->name, key, corpus->folder);
    return herd_error(p->reading.cx) ? (herd_record){0} : record;
}

static herd_general_matrix read_matrix(herd_parts *p, int table, int utterance) {
    herd_record record = read_record(p, table, utterance);
    return record.info.size ? herd_matrix_of_record(p->reading.cx, p->reading.arena, record)
                            : (herd_general_matrix){0};
}

static const herd_cut_utterance *read_utterance(herd_parts *p, int number) {
    const herd_corpus *corpus = p->corpus;
    herd_cut_utterance *u = HERD_NEW(p->reading.cx, herd_cut_utterance, 1);
    u->utterance.key = corpus->data.feats.v[number].key;
    u->utterance.features = read_matrix(p, HERD_FEATURES, number);
    if (corpus->tables[HERD_IVECTORS]) {
        u->ivectors = read_matrix(p, HERD_IVECTORS, number);
        u->utterance.ivectors = &u->ivectors;
    }
    herd_record labels = read_record(p, HERD_LABELS, number);
    herd_cutting cutting = {.cx = p->reading.cx,
                            .arena = p->reading.arena,
                            .options = &corpus->options,
                            .chunker = corpus->chunker,
                            .rng = herd_corpus_rng(corpus, "chunks", p->selection.epoch, number)};
    if (!herd_error(p->reading.cx))
        corpus->label_type->cut(&cutting, labels, u);
    return u;
}

/* The sets are in two parts: the held-out utterances, and the subset of the training ones. */
static int set_limit(const herd_parts *p, bool valid) {
    const herd_corpus_options *o = &p->corpus->options;
    bool combine = !strcmp(p->selection.set, "combine");
    if (!combine && valid != !strcmp(p->selection.set, "valid_diagnostic"))
        return 0;
    if (herd_is_chain_corpus(o))
        return !combine ? o->chain.diagnostic_egs
               : valid  ? o->chain.valid_combine_egs
                        : o->chain.train_combine_egs;
    int frames = !combine ? o->diagnostic_frames
                 : valid  ? o->valid_combine_frames
                          : o->train_combine_frames;
    return frames / herd_usual_chunk_frames(o);
}

static int part_limit(const herd_parts *p, int part) {
    int limit = p->selection.limit;
    return p->selection.set ? set_limit(p, part == 0)
           : limit          ? (int)(((int64_t)limit + part) / p->count)
                            : INT_MAX;
}

/* An archive's pieces go to its parts in turn, so each part has speakers from all over, and still
 * reads neighbours together. An utterance that lies in several pieces goes with the first. */
static herd_frame_spans part_spans(const herd_parts *p, int part) {
    const herd_corpus_selection *s = &p->selection;
    const herd_corpus_index *index = &p->corpus->index;
    if (s->set)
        return herd_whole_spans(p->reading.cx, p->corpus,
                                part ? index->train_subset : index->valid);
    herd_frame_spans spans = {0};
    const herd_frame_span *leader = p->archive.v;
    int turn = 0;
    HERD_EACH (span, p->archive) {
        if (span->stratum != leader->stratum && span->utterance != span[-1].utterance) {
            leader = span;
            turn++;
        }
        if (turn % p->count == part)
            *HERD_PUSH(p->reading.cx, spans) = *span;
    }
    return spans;
}

static void shuffle(herd_parts *p, int part) {
    const herd_corpus_selection *s = &p->selection;
    herd_rng rng = herd_corpus_rng(p->corpus, s->set ? s->set : "order", s->seed,
                                   (int64_t)s->archive * HERD_STRATA + part);
    for (int i = p->reading.chunks.n - 1; i > 0; i--) {
        herd_chunk_ref *other = &p->reading.chunks.v[herd_random_below(&rng, i + 1)], ref = *other;
        *other = p->reading.chunks.v[i];
        p->reading.chunks.v[i] = ref;
    }
}

/* Utterances are read whole, so their lengths decide. */
static int64_t memory_for(const herd_corpus *corpus, herd_frame_spans spans) {
    int64_t frames = 0;
    for (int i = 0; i < spans.n; i++)
        if (i == 0 || spans.v[i].utterance != spans.v[i - 1].utterance)
            frames += corpus->index.frames.v[spans.v[i].utterance];
    return frames * (corpus->index.frame_bytes + LABEL_BYTES);
}

/* Examples are taken from all over the arena, which with small pages costs more than the copying.
 */
static herd_arena *arena_of_huge_pages(herd_ctx *cx, int64_t size) {
    herd_arena *arena = herd_arena_new(cx);
    herd_advise_huge_pages(herd_arena_alloc(cx, arena, size, 1), size);
    herd_arena_clear(arena);
    return arena;
}

/* Announces the run of neighbouring utterances that starts at a span, and returns the next span. */
static int announce_piece(const herd_parts *p, herd_frame_spans spans, int first) {
    int end = first + 1;
    while (end < spans.n && end < first + READ_AHEAD_DISTANCE &&
           spans.v[end].utterance <= spans.v[end - 1].utterance + 1)
        end++;
    for (int t = 0; t < HERD_CORPUS_TABLES; t++)
        if (p->read_ahead[t])
            herd_read_ahead_add(p->read_ahead[t], spans.v[first].utterance,
                                spans.v[end - 1].utterance);
    return end;
}

static void read_part(herd_ctx *own, void *self) {
    herd_parts *p = self;
    int part = p->given, limit = part_limit(p, part);
    herd_frame_spans spans = limit > 0 ? part_spans(p, part) : (herd_frame_spans){0};
    p->reading.arena = arena_of_huge_pages(p->reading.cx, memory_for(p->corpus, spans));
    const herd_cut_utterance *u = NULL;
    for (int i = 0, chunk = 0, announced = 0; i < spans.n && !herd_error(p->reading.cx); i++) {
        while (announced < HERD_MIN(i + READ_AHEAD_DISTANCE, spans.n))
            announced = announce_piece(p, spans, announced);
        herd_frame_span span = spans.v[i];
        if (!u || span.utterance != spans.v[i - 1].utterance) {
            u = read_utterance(p, span.utterance);
            chunk = 0;
        }
        for (; chunk < u->chunks.n && u->chunks.v[chunk].first < span.end; chunk++)
            if (u->chunks.v[chunk].first >= span.first)
                *HERD_PUSH(p->reading.cx, p->reading.chunks) =
                    (herd_chunk_ref){u, span.utterance, chunk};
    }
    shuffle(p, part);
    p->reading.chunks.n = HERD_MIN(p->reading.chunks.n, HERD_MAX(limit, 0));
    if (herd_error(p->reading.cx))
        herd_fail(own, "%s", herd_error(p->reading.cx));
}

static void free_parts(void *self) {
    const herd_parts *p = self;
    herd_ctx_free(p->present.cx);
    herd_ctx_free(p->reading.cx);
}

herd_parts *herd_parts_open(herd_ctx *cx, const herd_corpus *corpus,
                            herd_corpus_selection selection) {
    herd_parts *p = HERD_NEW(cx, herd_parts, 1);
    *p = (herd_parts){.cx = cx, .corpus = corpus, .selection = selection, .count = 2};
    if (!selection.set) {
        p->archive = herd_archive_spans(cx, corpus, selection.epoch, selection.archive);
        p->count =
            (int)HERD_MIN(memory_for(corpus, p->archive) / HERD_PART_BYTES + 1, p->archive.n);
    }
    herd_ctx *of_thread = herd_ctx_apart(cx);
    for (int t = 0; t < HERD_CORPUS_TABLES; t++)
        if (corpus->tables[t]) {
            p->readers[t] = herd_record_reader_open(of_thread, corpus->tables[t]);
            p->read_ahead[t] = herd_read_ahead_open(of_thread, corpus->tables[t]);
        }
    herd_defer(cx, free_parts, p);
    p->work_queue = herd_work_queue_new(cx); /* Made last, so that it stops first. */
    return p;
}

void herd_parts_request(herd_parts *p) {
    if (p->reading.cx || p->given == p->count)
        return;
    p->reading.cx = herd_ctx_new(NULL);
    herd_work_queue_add(p->work_queue, herd_ctx_new(NULL), read_part, p);
}

herd_chunk_refs herd_parts_next(herd_parts *p) {
    do {
        herd_ctx_free(p->present.cx);
        p->present = (held_part){0};
        if (p->given == p->count || herd_error(p->cx))
            break;
        herd_parts_request(p);
        herd_work_queue_wait(p->work_queue, p->cx, 0);
        p->present = p->reading;
        p->reading = (held_part){0};
        p->given++;
    } while (!p->present.chunks.n || herd_error(p->cx));
    return p->present.chunks;
}
