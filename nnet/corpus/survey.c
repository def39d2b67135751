#include "corpus/survey.h"

#include <stdlib.h>

#include "corpus/chain_labels.h"
#include "corpus/held_out.h"

double herd_corpus_cache_estimate(const herd_corpus *corpus) {
    enum { SAMPLES = 12 };
    herd_ctx *cx = herd_ctx_new(NULL);
    double bytes = 0;
    for (int t = HERD_FEATURES; t <= HERD_IVECTORS; t++) {
        herd_record_source *source = corpus->tables[t];
        if (!source || !herd_records_want_cache(source))
            continue;
        herd_record_reader *reader = herd_record_reader_open(cx, source);
        const char *why;
        for (int i = 0; i < SAMPLES; i++) {
            int utterance = (int)((int64_t)source->count * (2 * i + 1) / 2 / SAMPLES);
            bytes += (double)herd_record_read(reader, utterance, &why).info.size * source->count /
                     SAMPLES;
        }
    }
    herd_ctx_free(cx);
    return bytes;
}

typedef struct {
    herd_ctx *cx;
    const herd_corpus *corpus;
    herd_record_info *infos[HERD_CORPUS_TABLES];
    herd_record_reader *readers[HERD_CORPUS_TABLES];
    herd_corpus_index index;
    herd_corpus_options options; /* With the number of classes, once that is known. */
} surveyor;

/* The width of most records, by Boyer and Moore's vote; 0 if there are none. */
static int usual_width(const herd_record_info *infos, int count) {
    int width = 0;
    for (int i = 0, lead = 0; infos && i < count; i++)
        if (infos[i].size) {
            width = lead ? width : infos[i].cols;
            lead += infos[i].cols == width ? 1 : -1;
        }
    return width;
}

static int count_classes(const surveyor *s) {
    int count = s->corpus->data.feats.n, classes = s->corpus->options.format.classes;
    if (classes >= 0)
        return classes;
    if (s->corpus->label_type != &herd_sparse_labels)
        return usual_width(s->infos[HERD_LABELS], count);
    for (int i = 0; i < count; i++)
        classes = HERD_MAX(classes, s->infos[HERD_LABELS][i].cols);
    return classes;
}

static const char *find_mismatch(const surveyor *s, int utterance) {
    herd_record_info features = s->infos[HERD_FEATURES][utterance];
    if (features.cols != s->index.feature_dim)
        return herd_format(s->cx, "its features have dimension %d, and not %d", features.cols,
                           s->index.feature_dim);
    if (s->infos[HERD_IVECTORS]) {
        herd_record_info ivectors = s->infos[HERD_IVECTORS][utterance];
        long long covered = (long long)ivectors.rows * s->options.format.ivector_period;
        if (ivectors.cols != s->index.ivector_dim)
            return herd_format(s->cx, "its i-vectors have dimension %d, and not %d", ivectors.cols,
                               s->index.ivector_dim);
        if (llabs(features.rows - covered) >
            HERD_MAX(s->corpus->options.length_tolerance, s->options.format.ivector_period))
            return herd_format(s->cx, "it has %d frames, but i-vectors for %lld", features.rows,
                               covered);
    }
    return s->corpus->label_type->mismatch(s->cx, &s->options, s->infos[HERD_LABELS][utterance],
                                           features.rows);
}

static bool is_too_short(const surveyor *s, int frames) {
    if (s->corpus->label_type == &herd_whole_supervision ||
        frames >= herd_usual_chunk_frames(&s->corpus->options))
        return false;
    herd_rng rng = {0};
    herd_chunks chunks = herd_cut(s->cx, s->corpus->chunker, frames, &rng);
    herd_release(chunks.v);
    return !chunks.n;
}

/* .why is NULL if the utterance has no flaw. */
static herd_flaw find_flaw(const surveyor *s, int utterance) {
    for (int t = 0; t < HERD_CORPUS_TABLES; t++)
        if (s->infos[t] && !s->infos[t][utterance].size) {
            const char *why;
            herd_record_read(s->readers[t], utterance, &why);
            return (herd_flaw){
                utterance, t,
                herd_strdup(s->cx, why ? why : "it could not be read at the first try")};
        }
    int frames = s->infos[HERD_FEATURES][utterance].rows;
    const char *mismatch = find_mismatch(s, utterance);
    if (mismatch || !is_too_short(s, frames))
        return (herd_flaw){utterance, HERD_MISMATCH, mismatch};
    return (herd_flaw){utterance, HERD_TOO_SHORT,
                       herd_format(s->cx, "it has only %d frames", frames)};
}

herd_survey herd_corpus_survey(herd_ctx *cx, herd_corpus *corpus, herd_fetch_progress progress) {
    herd_survey survey = {0};
    surveyor s = {.cx = cx, .corpus = corpus, .options = corpus->options};
    if (!herd_error(cx))
        herd_choose_held_out(cx, corpus, &s.index);
    if (herd_error(cx))
        return survey;
    herd_ctx *scratch = herd_ctx_new(cx);
    int count = corpus->data.feats.n;
    for (int t = HERD_CORPUS_TABLES - 1; t >= 0; t--)
        if (corpus->tables[t]) {
            s.infos[t] = HERD_NEW(scratch, herd_record_info, count);
            herd_records_fetch(corpus->tables[t], s.infos[t], progress);
            s.readers[t] = herd_record_reader_open(scratch, corpus->tables[t]);
        }
    corpus->fetched = true;
    s.index.feature_dim = usual_width(s.infos[HERD_FEATURES], count);
    s.index.ivector_dim = usual_width(s.infos[HERD_IVECTORS], count);
    s.index.classes = s.options.format.classes = count_classes(&s);

    int64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        herd_flaw flaw = find_flaw(&s, i);
        int frames = s.infos[HERD_FEATURES][i].rows;
        if (flaw.why) {
            *HERD_PUSH(cx, survey.flaws) = flaw;
            survey.counts[flaw.type]++;
        }
        *HERD_PUSH(cx, s.index.frames) = flaw.why ? 0 : frames;
        survey.all_frames += frames;
        survey.usable_frames += flaw.why ? 0 : frames;
        for (int t = 0; t < HERD_CORPUS_TABLES; t++)
            if (s.infos[t]) {
                *HERD_PUSH(cx, s.index.checksums[t]) =
                    herd_record_identity(corpus->tables[t], s.infos[t][i]);
                bytes += flaw.why ? 0 : s.infos[t][i].size;
            }
    }
    s.index.frame_bytes = (int)(bytes / HERD_MAX(survey.usable_frames, 1));
    s.index.archives = herd_archives_for(&corpus->options, survey.all_frames);
    herd_corpus_set_index(cx, corpus, s.index);
    herd_ctx_free(scratch);
    return survey;
}

static bool has_frames(const herd_corpus_index *index, herd_ints utterances) {
    HERD_EACH (utterance, utterances)
        if (index->frames.v[*utterance])
            return true;
    return false;
}

void herd_survey_check_missing(herd_ctx *cx, const herd_corpus *corpus, const herd_survey *survey) {
    if (herd_error(cx))
        return;
    int count = corpus->index.frames.n, missing = survey->flaws.n - survey->counts[HERD_TOO_SHORT];
    const herd_flaw *typical = NULL;
    HERD_EACH (flaw, survey->flaws)
        if (flaw->type != HERD_TOO_SHORT &&
            (!typical || survey->counts[flaw->type] > survey->counts[typical->type]))
            typical = flaw;
    if (typical && missing > corpus->options.max_missing * count)
        herd_fail(cx,
                  "%d of the %d utterances of %s cannot be used, and --egs.max-missing=%g allows "
                  "%d. One is %s: %s",
                  missing, count, corpus->data.path, corpus->options.max_missing,
                  (int)(corpus->options.max_missing * count),
                  corpus->data.feats.v[typical->utterance].key, typical->why);
}

void herd_survey_check(herd_ctx *cx, const herd_corpus *corpus, const herd_survey *survey) {
    herd_survey_check_missing(cx, corpus, survey);
    if (herd_error(cx))
        return;
    const herd_corpus_index *index = &corpus->index;
    int count = index->frames.n;
    const char *empty = !corpus->starts[count]                    ? "for training"
                        : !has_frames(index, index->valid)        ? "that is held out"
                        : !has_frames(index, index->train_subset) ? "for the training diagnostics"
                                                                  : NULL;
    if (empty)
        herd_fail(
            cx, "%s has no usable utterance %s; %d of its %d are too short for chunks of %s frames",
            corpus->data.path, empty, survey->counts[HERD_TOO_SHORT], count,
            corpus->options.num_frames);
}
