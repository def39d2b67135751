#include "corpus/features.h"

#include <string.h>

#include "corpus/cmvn.h"
#include "corpus/scp_source.h"
#include "io/fingerprint.h"
#include "io/matrix.h"

typedef struct {
    herd_scp_source scp;
    herd_cmvn_options cmvn;
    bool online;
    const char *data_dir;
    const char **speakers; /* Of each utterance. */
    herd_scp stats;        /* The lines of cmvn.scp. */
    herd_dmat global;      /* For online CMVN. */
} feature_source;

typedef struct {
    herd_place_reader *matrices, *stats;
    /* For online CMVN: the statistics of the speaker's utterances before `next`. */
    herd_dmat speaker;
    int next;
} feature_reader;

static void read_stats(herd_in *in, void *value) {
    *(herd_dmat *)value = herd_read_dmat(in);
}

static const herd_value_type stats_values = {sizeof(herd_dmat), read_stats, NULL};

herd_dmat herd_global_cmvn_stats(herd_ctx *cx, const char *data_dir) {
    const char *rspecifier = herd_format(cx, "scp:%s/cmvn.scp", data_dir), *key;
    herd_table_reader *table = herd_table_open(cx, rspecifier, &stats_values);
    herd_dmat sum = {0};
    for (herd_dmat stats; (key = herd_table_next(table, &stats));) {
        if (!sum.v)
            sum = herd_dmat_new(cx, stats.rows, stats.cols);
        if (stats.rows != sum.rows || stats.cols != sum.cols)
            herd_fail(cx, "%s: the statistics of %s differ in size from the others", rspecifier,
                      key);
        for (int i = 0; i < sum.rows * sum.cols && !herd_error(cx); i++)
            sum.v[i] += stats.v[i];
    }
    if (!sum.rows)
        herd_fail(cx, "%s has no statistics", rspecifier);
    return sum;
}

static herd_general_matrix by_speaker(const feature_source *s, feature_reader *r, herd_ctx *cx,
                                      int utterance) {
    const char *place = herd_scp_find(&s->stats, s->speakers[utterance]);
    herd_general_matrix m = herd_scp_source_matrix(&s->scp, r->matrices, cx, utterance);
    if (!place)
        herd_fail(cx, "its speaker %s is not in %s/cmvn.scp", s->speakers[utterance], s->data_dir);
    const herd_dmat *stats = herd_error(cx) ? NULL : herd_read_place(r->stats, cx, place);
    if (!stats)
        return (herd_general_matrix){0};
    m = herd_apply_cmvn(cx, &s->cmvn, *stats, &m);
    herd_blame(cx, "%s with the statistics %s", s->scp.source.places[utterance], place);
    return m;
}

static bool same_speaker(const feature_source *s, int a, int b) {
    return s->speakers[a] && s->speakers[b] && !strcmp(s->speakers[a], s->speakers[b]);
}

/* An utterance that cannot be used adds nothing to its speaker's statistics. */
static herd_mat read_floats(const feature_source *s, feature_reader *r, herd_ctx *cx,
                            int utterance) {
    herd_general_matrix m = herd_scp_source_matrix(&s->scp, r->matrices, cx, utterance);
    if (m.rows && m.format == HERD_PLAIN) /* Compressing finds NaN and infinity. */
        herd_compress_as(cx, herd_arena_new(cx), herd_decompress(cx, &m), HERD_8_BIT);
    if (m.rows)
        herd_check_cmvn_stats(cx, &s->cmvn, s->global, m.cols);
    return herd_error(cx) ? (herd_mat){0} : herd_decompress(cx, &m);
}

/* Brings the speaker's statistics up to the utterance. A data folder is sorted by speaker. */
static void catch_up(const feature_source *s, feature_reader *r, int utterance) {
    int first = utterance;
    while (first > 0 && first != r->next && same_speaker(s, first - 1, utterance))
        first--;
    if (first == 0 || !same_speaker(s, first - 1, utterance))
        memset(r->speaker.v, 0, (size_t)2 * r->speaker.cols * sizeof *r->speaker.v);
    for (r->next = first; r->next < utterance; r->next++) {
        herd_ctx *cx = herd_ctx_new(NULL);
        herd_add_cmvn_stats(r->speaker, read_floats(s, r, cx, r->next));
        herd_ctx_free(cx);
    }
}

static herd_general_matrix online(const feature_source *s, feature_reader *r, herd_ctx *cx,
                                  int utterance) {
    catch_up(s, r, utterance);
    herd_mat m = read_floats(s, r, cx, utterance);
    herd_dmat before = r->speaker;
    before.v = herd_memdup(cx, before.v, (size_t)2 * before.cols * sizeof *before.v);
    herd_add_cmvn_stats(r->speaker, m);
    r->next++;
    if (m.rows)
        herd_apply_online_cmvn(cx, &s->cmvn, s->global, before, m);
    return herd_error(cx) ? (herd_general_matrix){0} : herd_compress(cx, herd_arena_new(cx), m);
}

static herd_general_matrix unchanged(const feature_source *s, feature_reader *r, herd_ctx *cx,
                                     int utterance) {
    herd_general_matrix m = herd_scp_source_matrix(&s->scp, r->matrices, cx, utterance);
    if (!m.rows || m.format != HERD_PLAIN)
        return m;
    m = herd_compress(cx, herd_arena_new(cx), herd_decompress(cx, &m));
    herd_blame(cx, "%s", s->scp.source.places[utterance]);
    return m;
}

static herd_record read_features(herd_record_source *self, void *reader, herd_ctx *cx,
                                 int utterance) {
    const feature_source *s = (const feature_source *)self;
    if (s->cmvn.means && !s->speakers[utterance]) {
        herd_fail(cx, "it is not in %s/utt2spk", s->data_dir);
        return (herd_record){0};
    }
    herd_general_matrix m = (!s->cmvn.means ? unchanged
                             : s->online    ? online
                                            : by_speaker)(s, reader, cx, utterance);
    return herd_matrix_record(cx, &m);
}

static void *open_reader(herd_record_source *self, herd_ctx *owner) {
    int cols = ((const feature_source *)self)->global.cols;
    feature_reader *r = HERD_NEW(owner, feature_reader, 1);
    *r = (feature_reader){.matrices = herd_place_reader_new(owner, &herd_general_matrix_values),
                          .stats = herd_place_reader_new(owner, &stats_values),
                          .speaker = {HERD_NEW(owner, double, 2 * (size_t)cols), 2, cols}};
    return r;
}

static void open_cmvn(herd_ctx *cx, feature_source *s, const herd_data_dir *data) {
    herd_record_source *source = &s->scp.source;
    const herd_cmvn_options *o = &s->cmvn;
    const int settings[] = {s->online, o->variances, o->window, o->speaker_frames,
                            o->global_frames};
    herd_version_add(source, settings, sizeof settings);
    HERD_EACH (dim, o->skipped)
        herd_version_add(source, dim, sizeof *dim);
    s->speakers = herd_data_dir_column(cx, data, herd_format(cx, "%s/utt2spk", data->path));
    for (int i = 0; i < source->count; i++)
        herd_version_add_text(source, s->speakers[i] ? s->speakers[i] : "");
    const char *list = herd_format(cx, "%s/cmvn.scp", data->path);
    s->stats = herd_load_scp(cx, list);
    HERD_EACH (line, s->stats) {
        herd_version_add_text(source, line->key);
        herd_version_add_text(source, line->place);
    }
    herd_strings files = herd_files_of_scps(cx, (herd_strings){&list, 1, 1});
    HERD_EACH (file, files)
        if (!herd_version_add_file(source, *file))
            herd_fail(cx, "%s names %s, which does not exist", list, *file);
    if (s->online)
        s->global = herd_global_cmvn_stats(cx, data->path);
    source->costly |= s->online;
}

herd_record_source *herd_feature_source(herd_ctx *cx, const herd_corpus_options *options,
                                        const herd_data_dir *data) {
    feature_source *s = HERD_NEW(cx, feature_source, 1);
    *s = (feature_source){.scp = herd_scp_source_open(cx, data,
                                                      herd_format(cx, "%s/feats.scp", data->path),
                                                      "features by rows"),
                          .online = options->online_cmvn,
                          .data_dir = data->path};
    if (!herd_error(cx)) {
        s->cmvn = herd_cmvn_options_parse(cx, options->cmvn_opts, s->online);
        herd_blame(cx, "the CMVN options '%s'", options->cmvn_opts);
    }
    if (s->cmvn.means && !herd_error(cx))
        open_cmvn(cx, s, data);
    herd_record_source *source = &s->scp.source;
    source->costly = source->costly || (!source->remote && herd_scp_source_is_plain(&s->scp));
    source->open = open_reader;
    source->read = read_features;
    return source;
}
