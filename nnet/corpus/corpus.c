#include "corpus/corpus.h"

#include "base/checksum.h"
#include "base/text.h"
#include "corpus/features.h"
#include "corpus/scp_source.h"
#include "io/out.h"
#include "os/file.h"

static void open_ivectors(herd_ctx *cx, herd_corpus *c) {
    const char *folder = c->options.ivector_dir,
               *path = herd_format(cx, "%s/ivector_period", folder);
    herd_strings lines = herd_clean_lines(cx, herd_read_text_file(cx, path));
    int *period = &c->options.format.ivector_period;
    if (!lines.n || !herd_parse_int(lines.v[0], period) || *period < 1)
        herd_fail(cx, "%s holds no positive number", path);
    c->tables[HERD_IVECTORS] =
        herd_matrix_source(cx, &c->data, herd_format(cx, "%s/ivector_online.scp", folder));
}

herd_corpus *herd_corpus_open_inputs(herd_ctx *cx, const herd_corpus_options *options) {
    const herd_eg_format *f = &options->format;
    herd_check_contexts(cx, f);
    herd_corpus *c = HERD_NEW(cx, herd_corpus, 1);
    *c = (herd_corpus){.options = *options, .folder = "", .fetching = PTHREAD_MUTEX_INITIALIZER};
    c->label_type = herd_label_type_named(cx, options->label_type);
    c->chunker = herd_chunker_new(cx, options->num_frames, 0, f->subsampling);
    c->data = herd_data_dir_load(cx, options->data_dir);
    if (options->sample_one_in > 1)
        c->data.feats.n = (c->data.feats.n + options->sample_one_in - 1) / options->sample_one_in;
    if (herd_error(cx))
        return c;
    c->tables[HERD_FEATURES] = herd_feature_source(cx, &c->options, &c->data);
    if (*options->ivector_dir)
        open_ivectors(cx, c);
    return c;
}

void herd_corpus_open_labels(herd_ctx *cx, herd_corpus *c) {
    if (!herd_error(cx))
        c->tables[HERD_LABELS] = c->label_type->open(cx, &c->options, &c->data);
    c->fetched = false;
}

herd_corpus *herd_corpus_open(herd_ctx *cx, const herd_corpus_options *options) {
    herd_corpus *c = herd_corpus_open_inputs(cx, options);
    herd_corpus_open_labels(cx, c);
    return c;
}

/* The small tables go first, so that a full cache lacks only features. */
void herd_corpus_fetch(herd_corpus *corpus) {
    pthread_mutex_lock(&corpus->fetching);
    for (int t = HERD_CORPUS_TABLES - 1; t >= 0 && !corpus->fetched; t--)
        if (corpus->tables[t] && herd_records_want_cache(corpus->tables[t]))
            herd_records_fetch(corpus->tables[t], NULL, (herd_fetch_progress){0});
    corpus->fetched = true;
    pthread_mutex_unlock(&corpus->fetching);
}

void herd_corpus_set_index(herd_ctx *cx, herd_corpus *corpus, herd_corpus_index index) {
    corpus->index = index;
    corpus->options.format.classes = index.classes;
    corpus->starts = HERD_NEW(cx, int64_t, (size_t)index.frames.n + 1);
    for (int i = 0, valid = 0; i < index.frames.n; i++) {
        bool held_out = valid < index.valid.n && index.valid.v[valid] == i;
        valid += held_out;
        corpus->starts[i + 1] = corpus->starts[i] + (held_out ? 0 : index.frames.v[i]);
    }
}

static const char *index_path(herd_ctx *cx, const char *folder) {
    return herd_format(cx, "%s/corpus.index", folder);
}

static const char *options_path(herd_ctx *cx, const char *folder) {
    return herd_format(cx, "%s/corpus.conf", folder);
}

/* The members of an index, in the order of its file. */
typedef struct {
    const char *token;
    int *number;
    herd_ints *list;
} field;

typedef HERD_LIST(field) fields;

static fields fields_of(herd_ctx *cx, herd_corpus_index *index) {
    const field all[] = {
        {"<FeatureDim>", .number = &index->feature_dim},
        {"<IvectorDim>", .number = &index->ivector_dim},
        {"<Classes>", .number = &index->classes},
        {"<Archives>", .number = &index->archives},
        {"<FrameBytes>", .number = &index->frame_bytes},
        {"<Frames>", .list = &index->frames},
        {"<Features>", .list = &index->checksums[HERD_FEATURES]},
        {"<Ivectors>", .list = &index->checksums[HERD_IVECTORS]},
        {"<Labels>", .list = &index->checksums[HERD_LABELS]},
        {"<Valid>", .list = &index->valid},
        {"<TrainSubset>", .list = &index->train_subset},
    };
    return (fields){herd_memdup(cx, all, sizeof all), HERD_LEN(all), HERD_LEN(all)};
}

static int hash_of(fields all) {
    uint64_t hash = 0;
    HERD_EACH (f, all)
        if (f->number || f->list->n)
            hash = herd_checksum(hash, f->number ? f->number : f->list->v,
                                 (f->number ? 1 : f->list->n) * sizeof(int));
    return (int)(hash >> 33);
}

/* The index marks the folder as a corpus's, so it is written last. */
void herd_corpus_save(herd_ctx *cx, herd_corpus *corpus, const char *folder) {
    herd_corpus_options_save(cx, &corpus->options, options_path(cx, folder));
    herd_out *out = herd_out_open(cx, index_path(cx, folder), true);
    fields all = fields_of(cx, &corpus->index);
    HERD_EACH (f, all) {
        herd_write_token(out, f->token);
        if (f->number)
            herd_write_int(out, *f->number);
        else
            herd_write_ints(out, f->list->v, f->list->n);
    }
    herd_write_token(out, "<Checksum>");
    herd_write_int(out, hash_of(all));
    herd_out_close(out);
    corpus->folder = folder;
}

void herd_corpus_remove_saved(herd_ctx *cx, const char *folder) {
    if (herd_error(cx))
        return;
    herd_remove_file(index_path(cx, folder));
    herd_remove_file(options_path(cx, folder));
}

/* A client of a network file system may still remember the files of an earlier run. */
bool herd_corpus_is_saved(herd_ctx *cx, const char *folder) {
    if (herd_on_network(folder)) {
        herd_refresh_path(options_path(cx, folder));
        herd_refresh_path(index_path(cx, folder));
    }
    return herd_exists(index_path(cx, folder));
}

herd_corpus *herd_corpus_load(herd_ctx *cx, const char *folder) {
    herd_corpus_options options = herd_corpus_options_load(cx, options_path(cx, folder));
    herd_corpus_index index = {0};
    herd_in *in = herd_in_open(cx, index_path(cx, folder));
    fields all = fields_of(cx, &index);
    HERD_EACH (f, all) {
        herd_expect(in, f->token);
        if (f->number)
            *f->number = herd_read_int(in);
        else
            *f->list = herd_read_ints(in);
    }
    herd_expect(in, "<Checksum>");
    if (herd_read_int(in) != hash_of(all))
        herd_fail(cx, "%s is damaged", in->name);
    herd_in_close(in);
    herd_corpus *corpus = herd_corpus_open(cx, &options);
    corpus->folder = folder;
    if (corpus->data.feats.n != index.frames.n)
        herd_fail(cx,
                  "%s/feats.scp has changed: it lists %d utterances, and had %d when %s was made",
                  options.data_dir, corpus->data.feats.n, index.frames.n, folder);
    if (!herd_error(cx))
        herd_corpus_set_index(cx, corpus, index);
    return corpus;
}
