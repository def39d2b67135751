/* The source reads the utterances of a selection into memory, still compressed, and shuffles
 * references to their chunks. A selection that is too large for that is taken in several parts. */
#include "corpus/source.h"

#include <limits.h>
#include <string.h>

#include "base/huge_pages.h"
#include "base/text.h"
#include "corpus/plan.h"
#include "corpus/read_ahead.h"
#include "corpus/scp_source.h"
#include "io/quartiles.h"

enum {
    PART_BYTES = 300 << 20,
    LABEL_BYTES = 20,          /* Ample for a frame's label and chunks. Parts depend on it. */
    PREFETCH_DISTANCE = 3,     /* In examples. */
    READ_AHEAD_DISTANCE = 256, /* In spans. */
};

typedef struct {
    const herd_cut_utterance *utterance;
    int number; /* Of the utterance. */
    int chunk;
} chunk_ref;

typedef struct {
    herd_filter filter;
    herd_corpus *corpus;
    herd_corpus_selection selection;
    herd_record_reader *readers[HERD_CORPUS_TABLES];
    herd_read_ahead *read_ahead[HERD_CORPUS_TABLES];
    herd_eg_pool *pool;
    herd_frame_spans archive; /* Empty for a set. */
    int parts, next_part;

    /* The part that is in memory. */
    herd_ctx *part_cx;
    herd_arena *arena;
    HERD_LIST(chunk_ref) chunks;
    int next_chunk;
} cutter;

/* The record must be the one that the survey saw, or this PC would train on other data. */
static herd_record read_record(cutter *c, int table, int utterance) {
    const herd_corpus *corpus = c->corpus;
    const herd_record_source *source = corpus->tables[table];
    const char *key = corpus->data.feats.v[utterance].key, *why;
    herd_record record = herd_record_read(c->readers[table], utterance, &why);
    if (why)
        herd_fail(c->filter.cx, "%s: the utterance %s can no longer be read: %s", source->name, key,
                  why);
    else if (herd_record_identity(source, record.info) !=
                 corpus->index.checksums[table].v[utterance] ||
             (table == HERD_FEATURES && record.info.rows != corpus->index.frames.v[utterance]))
        herd_fail(c->filter.cx,
                  "%s: the utterance %s has changed since %s was made. Restore it, or train afresh",
                  source->name, key, corpus->folder);
    return herd_error(c->filter.cx) ? (herd_record){0} : record;
}

static herd_general_matrix read_matrix(cutter *c, int table, int utterance) {
    herd_record record = read_record(c, table, utterance);
    return record.info.size ? herd_matrix_of_record(c->part_cx, c->arena, record)
                            : (herd_general_matrix){0};
}

static const herd_cut_utterance *read_utterance(cutter *c, int number) {
    const herd_corpus *corpus = c->corpus;
    herd_cut_utterance *u = HERD_NEW(c->part_cx, herd_cut_utterance, 1);
    u->utterance.key = corpus->data.feats.v[number].key;
    u->utterance.features = read_matrix(c, HERD_FEATURES, number);
    if (corpus->tables[HERD_IVECTORS]) {
        u->ivectors = read_matrix(c, HERD_IVECTORS, number);
        u->utterance.ivectors = &u->ivectors;
    }
    herd_record labels = read_record(c, HERD_LABELS, number);
    herd_cutting cutting = {.cx = c->part_cx,
                            .arena = c->arena,
                            .options = &corpus->options,
                            .chunker = corpus->chunker,
                            .rng = herd_corpus_rng(corpus, "chunks", c->selection.epoch, number)};
    if (!herd_error(c->part_cx))
        corpus->label_type->cut(&cutting, labels, u);
    return u;
}

/* The sets are in two parts: the held-out utterances, and the subset of the training ones. */
static int set_limit(const cutter *c, bool valid) {
    const herd_corpus_options *o = &c->corpus->options;
    bool combine = !strcmp(c->selection.set, "combine");
    if (!combine && valid != !strcmp(c->selection.set, "valid_diagnostic"))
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

static int part_limit(const cutter *c, int part) {
    int limit = c->selection.limit;
    return c->selection.set ? set_limit(c, part == 0)
           : limit          ? (int)(((int64_t)limit + part) / c->parts)
                            : INT_MAX;
}

/* An archive's utterances go to its parts in turn, so each part has speakers from all over. */
static herd_frame_spans part_spans(const cutter *c, int part) {
    const herd_corpus_selection *s = &c->selection;
    const herd_corpus_index *index = &c->corpus->index;
    if (s->set)
        return herd_whole_spans(c->part_cx, c->corpus, part ? index->train_subset : index->valid);
    herd_frame_spans spans = {0};
    for (int i = 0, utterance = 0; i < c->archive.n; i++) {
        utterance += i > 0 && c->archive.v[i].utterance != c->archive.v[i - 1].utterance;
        if (utterance % c->parts == part)
            *HERD_PUSH(c->part_cx, spans) = c->archive.v[i];
    }
    return spans;
}

static void shuffle(cutter *c, int part) {
    const herd_corpus_selection *s = &c->selection;
    herd_rng rng = herd_corpus_rng(c->corpus, s->set ? s->set : "order", s->seed,
                                   (int64_t)s->archive * HERD_STRATA + part);
    for (int i = c->chunks.n - 1; i > 0; i--) {
        chunk_ref *other = &c->chunks.v[herd_random_below(&rng, i + 1)], ref = *other;
        *other = c->chunks.v[i];
        c->chunks.v[i] = ref;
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
static int announce_piece(const cutter *c, herd_frame_spans spans, int first) {
    int end = first + 1;
    while (end < spans.n && end < first + READ_AHEAD_DISTANCE &&
           spans.v[end].utterance <= spans.v[end - 1].utterance + 1)
        end++;
    for (int t = 0; t < HERD_CORPUS_TABLES; t++)
        if (c->read_ahead[t])
            herd_read_ahead_add(c->read_ahead[t], spans.v[first].utterance,
                                spans.v[end - 1].utterance);
    return end;
}

static void read_part(cutter *c, int part) {
    herd_ctx_free(c->part_cx);
    c->part_cx = herd_ctx_new(c->filter.cx);
    memset(&c->chunks, 0, sizeof c->chunks);
    c->next_chunk = 0;
    int limit = part_limit(c, part);
    herd_frame_spans spans = limit > 0 ? part_spans(c, part) : (herd_frame_spans){0};
    c->arena = arena_of_huge_pages(c->part_cx, memory_for(c->corpus, spans));
    const herd_cut_utterance *u = NULL;
    for (int i = 0, chunk = 0, announced = 0; i < spans.n && !herd_error(c->part_cx); i++) {
        while (announced < HERD_MIN(i + READ_AHEAD_DISTANCE, spans.n))
            announced = announce_piece(c, spans, announced);
        herd_frame_span span = spans.v[i];
        if (!u || span.utterance != spans.v[i - 1].utterance) {
            u = read_utterance(c, span.utterance);
            chunk = 0;
        }
        for (; chunk < u->chunks.n && u->chunks.v[chunk].first < span.end; chunk++)
            if (u->chunks.v[chunk].first >= span.first)
                *HERD_PUSH(c->part_cx, c->chunks) = (chunk_ref){u, span.utterance, chunk};
    }
    shuffle(c, part);
    c->chunks.n = HERD_MIN(c->chunks.n, HERD_MAX(limit, 0));
}

static void start(herd_filter *filter) {
    cutter *c = (cutter *)filter;
    herd_corpus_fetch(c->corpus);
    for (int t = 0; t < HERD_CORPUS_TABLES; t++)
        if (c->corpus->tables[t]) {
            c->readers[t] = herd_record_reader_open(filter->cx, c->corpus->tables[t]);
            c->read_ahead[t] = herd_read_ahead_open(filter->cx, c->corpus->tables[t]);
        }
    const herd_corpus_selection *s = &c->selection;
    if (!s->set)
        c->archive = herd_archive_spans(filter->cx, c->corpus, s->epoch, s->archive);
    c->parts =
        s->set ? 2
               : (int)HERD_MIN(memory_for(c->corpus, c->archive) / PART_BYTES + 1, c->archive.n);
}

/* GCC drops the calls of a function that only prefetches, so these two must be inlined. */
static inline __attribute__((always_inline)) void prefetch_rows(const herd_general_matrix *m,
                                                                int first, int count) {
    if (!m || m->format != HERD_QUARTILE_ROWS)
        return;
    herd_prefetch(m->data, m->cols * sizeof(herd_quartiles));
    herd_prefetch(herd_quartile_row(m, HERD_MAX(first, 0)), (size_t)count * m->cols);
}

/* Each chunk lies far from the one before. Three calls fetch what a chunk needs, each following the
 * pointers that the one before has fetched. */
static inline __attribute__((always_inline)) void prefetch(const cutter *c, const chunk_ref *next) {
    enum { TWO_LINES = 128 };
    const chunk_ref *soon = next + PREFETCH_DISTANCE, *later = soon + PREFETCH_DISTANCE;
    herd_prefetch(later[PREFETCH_DISTANCE].utterance, sizeof(herd_cut_utterance));
    __builtin_prefetch(later->utterance->chunks.v + later->chunk);
    const herd_labelled_utterance *u = &soon->utterance->utterance;
    const herd_eg_format *format = &c->corpus->options.format;
    herd_chunk chunk = soon->utterance->chunks.v[soon->chunk];
    __builtin_prefetch(u->key);
    if (chunk.first < u->alignment.n)
        herd_prefetch(u->alignment.v + chunk.first, TWO_LINES);
    prefetch_rows(&u->features, chunk.first - format->left,
                  format->left + chunk.frames + format->right + 1);
    prefetch_rows(u->ivectors, 0, 0);
}

static herd_eg *next(herd_filter *filter) {
    cutter *c = (cutter *)filter;
    while (c->next_chunk == c->chunks.n && c->next_part < c->parts && !herd_error(filter->cx))
        read_part(c, c->next_part++);
    if (c->next_chunk == c->chunks.n || herd_error(filter->cx)) {
        herd_ctx_free(c->part_cx);
        c->part_cx = NULL;
        return NULL;
    }
    const chunk_ref *ref = &c->chunks.v[c->next_chunk++];
    if (c->next_chunk + 3 * PREFETCH_DISTANCE < c->chunks.n)
        prefetch(c, ref);
    const herd_corpus *corpus = c->corpus;
    const herd_cut_utterance *u = ref->utterance;
    herd_rng rng =
        herd_corpus_rng(corpus, "", c->selection.epoch, (int64_t)ref->number << 32 | ref->chunk);
    herd_eg *eg = herd_eg_take(c->pool);
    herd_make_eg(filter->cx, eg, &corpus->options.format, &u->utterance, u->chunks, ref->chunk,
                 &rng);
    if (corpus->label_type->add_output)
        corpus->label_type->add_output(filter->cx, eg, &corpus->options.format, u, ref->chunk);
    return eg;
}

static int skip(herd_filter *filter, int most, int size) {
    cutter *c = (cutter *)filter;
    int groups = HERD_MIN(most, (c->chunks.n - c->next_chunk) / size);
    c->next_chunk += groups * size;
    return groups;
}

static bool has_one_structure(const herd_corpus *corpus) {
    const herd_corpus_options *o = &corpus->options;
    const herd_eg_format *f = &o->format;
    return corpus->label_type->kind == HERD_FRAME_EGS && !strpbrk(o->num_frames, ",-") &&
           (f->left_initial < 0 || f->left_initial == f->left) &&
           (f->right_final < 0 || f->right_final == f->right);
}

static const char *command_for(herd_ctx *cx, const herd_corpus *corpus, herd_corpus_selection s) {
    const char *folder = herd_shell_quote(cx, corpus->folder);
    if (s.set)
        return herd_format(cx, "herd cut-egs %s %s ark:-", folder, s.set);
    return herd_format(cx, "herd cut-egs --epoch=%d --srand=%d%s %s %d ark:-", s.epoch, s.seed,
                       s.limit ? herd_format(cx, " --n=%d", s.limit) : "", folder, s.archive);
}

herd_filter *herd_corpus_egs(herd_ctx *cx, herd_corpus *corpus, herd_corpus_selection selection) {
    const char *set = selection.set;
    if (set && strcmp(set, "valid_diagnostic") != 0 && strcmp(set, "train_diagnostic") != 0 &&
        strcmp(set, "combine") != 0)
        herd_fail(cx,
                  "'%s' is not an archive's number, valid_diagnostic, train_diagnostic or combine",
                  set);
    if (!set && (selection.archive < 1 || selection.archive > corpus->index.archives))
        herd_fail(cx, "%s has the archives 1 to %d, and not %d", corpus->folder,
                  corpus->index.archives, selection.archive);
    const char *commands = command_for(cx, corpus, selection);
    cutter *c = HERD_NEW(cx, cutter, 1);
    *c = (cutter){.filter = {.cx = cx,
                             .kind = corpus->label_type->kind,
                             .name = herd_format(cx, "ark:%s |", commands),
                             .program = "herd cut-egs",
                             .commands = commands,
                             .start = start,
                             .next = next,
                             .skip = has_one_structure(corpus) ? skip : NULL},
                  .corpus = corpus,
                  .selection = selection,
                  .pool = herd_eg_pool_new(cx)};
    c->selection.set = set ? herd_strdup(cx, set) : NULL;
    return &c->filter;
}
