#include "corpus/source.h"

#include <string.h>

#include "base/text.h"
#include "corpus/parts.h"
#include "corpus/plan.h"
#include "io/quartiles.h"

enum { PREFETCH_DISTANCE = 3 }; /* In examples. */

typedef struct {
    herd_filter filter;
    herd_corpus *corpus;
    herd_corpus_selection selection;
    herd_eg_pool *pool;
    herd_parts *parts;
    herd_chunk_refs chunks; /* Of the present part. */
    int next_chunk;
} cutter;

static void start(herd_filter *filter) {
    cutter *c = (cutter *)filter;
    herd_corpus_fetch(c->corpus);
    c->parts = herd_parts_open(filter->cx, c->corpus, c->selection);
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
static inline __attribute__((always_inline)) void prefetch(const cutter *c,
                                                           const herd_chunk_ref *next) {
    enum { TWO_LINES = 128 };
    const herd_chunk_ref *soon = next + PREFETCH_DISTANCE, *later = soon + PREFETCH_DISTANCE;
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
    if (c->next_chunk == c->chunks.n) {
        c->chunks = herd_parts_next(c->parts);
        c->next_chunk = 0;
    }
    if (!c->chunks.n || herd_error(filter->cx))
        return NULL;
    /* No sooner, or a job that only waits with its first minibatches would hold two parts. */
    if (c->next_chunk >= c->chunks.n / 2)
        herd_parts_request(c->parts);
    const herd_chunk_ref *ref = &c->chunks.v[c->next_chunk++];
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
