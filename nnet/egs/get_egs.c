#include "egs/get_egs.h"

#include <stdlib.h>

#include "base/log.h"

typedef struct {
    herd_filter filter;
    herd_get_egs_options options;
    herd_chunker *chunker;
    herd_rng rng;
    herd_eg_pool *pool;
    herd_table_reader *features;
    herd_lookup *targets, *ivectors;

    /* The utterance that is being cut. */
    herd_ctx *utterance_cx;
    herd_labelled_utterance utterance;
    herd_general_matrix target_rows, ivector_rows;
    herd_chunks chunks;
    int next_chunk;

    long long skipped, frames, chunk_frames;
} cutter;

herd_get_egs_options herd_get_egs_defaults(bool dense) {
    return (herd_get_egs_options){.dense = dense,
                                  .ivectors = "",
                                  .num_frames = "1",
                                  .ivector_tolerance = 100,
                                  .target_tolerance = 2,
                                  .format = {.left_initial = -1,
                                             .right_final = -1,
                                             .subsampling = 1,
                                             .ivector_period = 1,
                                             .classes = -1,
                                             .compress = true}};
}

/* Why the utterance cannot be used, or NULL. */
static const char *find_flaw(herd_ctx *cx, const herd_get_egs_options *s,
                             const herd_labelled_utterance *u) {
    if (!u->labels && !u->targets)
        return herd_format(cx, "it is not in %s", s->targets);
    if (*s->ivectors && !u->ivectors)
        return herd_format(cx, "it is not in %s", s->ivectors);
    long long frames = u->features.rows, step = s->format.subsampling;
    long long covered = u->ivectors ? (long long)u->ivectors->rows * s->format.ivector_period : 0;
    if (u->ivectors && (!covered || llabs(frames - covered) > s->ivector_tolerance))
        return herd_format(cx, "it has %lld frames, but i-vectors for %lld", frames, covered);
    long long targets = u->labels ? u->labels->rows : u->targets->rows;
    if (llabs((frames + step - 1) / step - targets) > s->target_tolerance || (s->dense && !targets))
        return herd_format(cx, "it has %lld frames, but targets for %lld", frames, targets * step);
    if (u->targets && s->format.classes >= 0 && u->targets->cols != s->format.classes)
        herd_fail(cx, "%s: the utterance %s has targets of dimension %d, but --num-targets=%d",
                  s->targets, u->key, u->targets->cols, s->format.classes);
    return NULL;
}

static void start(herd_filter *filter) {
    cutter *c = (cutter *)filter;
    herd_ctx *cx = filter->cx;
    const herd_get_egs_options *s = &c->options;
    c->features = herd_table_open(cx, s->features, &herd_general_matrix_values);
    c->targets =
        herd_lookup_open(cx, s->targets, s->dense ? &herd_mat_values : &herd_posterior_values);
    if (*s->ivectors)
        c->ivectors = herd_lookup_open(cx, s->ivectors, &herd_mat_values);
}

static const herd_general_matrix *view_of(const herd_mat *m, herd_general_matrix *view) {
    if (!m)
        return NULL;
    *view = herd_plain(*m);
    return view;
}

/* Reads the next utterance and chooses its chunks, which may be none. False at the end. */
static bool cut_utterance(cutter *c) {
    herd_labelled_utterance *u = &c->utterance;
    if (!(u->key = herd_table_next(c->features, &u->features)))
        return false;
    if (c->utterance_cx)
        herd_ctx_free(c->utterance_cx);
    herd_ctx *cx = c->utterance_cx = herd_ctx_new(c->filter.cx);
    const void *target = herd_lookup_find(c->targets, u->key);
    u->labels = c->options.dense ? NULL : target;
    u->targets = c->options.dense ? view_of(target, &c->target_rows) : NULL;
    u->ivectors =
        c->ivectors ? view_of(herd_lookup_find(c->ivectors, u->key), &c->ivector_rows) : NULL;
    const char *flaw = find_flaw(cx, &c->options, u);
    c->chunks = flaw ? (herd_chunks){0} : herd_cut(cx, c->chunker, u->features.rows, &c->rng);
    c->next_chunk = 0;
    if (!c->chunks.n && !flaw)
        flaw = herd_format(cx, "it is too short, with %d frames, for --num-frames=%s",
                           u->features.rows, c->options.num_frames);
    if (flaw && !herd_error(cx))
        HERD_WARN("Skipping the utterance %s: %s", u->key, flaw);
    c->filter.taken++;
    c->skipped += !c->chunks.n;
    c->frames += u->features.rows;
    return !herd_error(cx);
}

static herd_eg *next(herd_filter *filter) {
    cutter *c = (cutter *)filter;
    while (c->next_chunk == c->chunks.n)
        if (!cut_utterance(c)) {
            herd_lookup_close(c->targets);
            if (c->ivectors)
                herd_lookup_close(c->ivectors);
            return NULL;
        }
    herd_eg *eg = herd_eg_take(c->pool);
    c->chunk_frames += c->chunks.v[c->next_chunk].frames;
    herd_make_eg(c->utterance_cx, eg, &c->options.format, &c->utterance, c->chunks, c->next_chunk++,
                 &c->rng);
    return eg;
}

static bool report(herd_filter *filter) {
    const cutter *c = (const cutter *)filter;
    HERD_LOG("Cut %lld utterances of %lld frames into %lld chunks of %lld frames in all; skipped "
             "%lld utterances",
             filter->taken, c->frames, filter->given, c->chunk_frames, c->skipped);
    return filter->given > 0;
}

static void check_options(herd_ctx *cx, const herd_get_egs_options *s) {
    const herd_eg_format *f = &s->format;
    if (!s->dense && f->classes <= 0)
        herd_fail(cx, "--num-pdfs must be given, and be positive");
    if (f->ivector_period < 1)
        herd_fail(cx, "--online-ivector-period must be positive");
    herd_check_contexts(cx, f);
}

herd_filter *herd_get_egs_source(herd_ctx *cx, const herd_get_egs_options *options) {
    check_options(cx, options);
    cutter *c = HERD_NEW(cx, cutter, 1);
    c->filter = (herd_filter){.cx = cx,
                              .name = options->features,
                              .program = "nnet3-get-egs",
                              .kind = HERD_FRAME_EGS,
                              .start = start,
                              .next = next,
                              .report = report};
    c->options = *options;
    c->chunker =
        herd_chunker_new(cx, options->num_frames, options->overlap, options->format.subsampling);
    c->rng = herd_rng_new(options->seed);
    c->pool = herd_eg_pool_new(cx);
    return &c->filter;
}
