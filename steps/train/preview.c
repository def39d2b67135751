#include "steps/train/preview.h"

#include "base/text.h"
#include "corpus/features.h"
#include "corpus/survey.h"
#include "steps/config/egs_dir.h"
#include "steps/train/prepare/preparation.h"

/* The sum of utt2num_frames, or -1 unless that has every utterance. */
static int64_t listed_frames(herd_ctx *cx, const herd_data_dir *data) {
    const char *path = herd_format(cx, "%s/utt2num_frames", data->path);
    if (!herd_exists(path))
        return -1;
    const char **lengths = herd_data_dir_column(cx, data, path);
    int64_t total = 0;
    for (int i = 0, frames = 0; i < data->feats.n; i++, total += frames)
        if (!lengths[i] || !herd_parse_int(lengths[i], &frames) || frames < 0)
            return -1;
    return total;
}

static int64_t count_frames(herd_ctx *cx, const herd_corpus_options *options) {
    herd_data_dir data = herd_data_dir_load(cx, options->data_dir);
    int64_t total = listed_frames(cx, &data);
    herd_record_source *features = total < 0 ? herd_feature_source(cx, options, &data) : NULL;
    if (!features || herd_error(cx))
        return HERD_MAX(total, 0);
    herd_record_info *infos = HERD_NEW(cx, herd_record_info, data.feats.n);
    herd_records_fetch(features, infos, (herd_fetch_progress){0});
    total = 0;
    for (int i = 0; i < data.feats.n; i++)
        total += infos[i].rows;
    if (!total)
        herd_fail(cx, "no matrix of %s can be read", features->name);
    return total;
}

bool herd_preview_archives(herd_ctx *parent, herd_train_options *opt) {
    if (!opt->own_egs || !*opt->feat_dir || herd_corpus_is_saved(parent, opt->egs_dir) ||
        herd_exists(herd_archive_path(parent, opt, "1"))) {
        herd_egs_dir_inspect(parent, opt);
        return true;
    }
    herd_ctx *cx = herd_ctx_new(parent);
    const herd_preparation p = {.cx = cx, .opt = opt};
    herd_corpus_options options = herd_data_options_of(&p);
    int64_t frames = count_frames(cx, &options);
    opt->archives = herd_archives_for(&options, frames);
    herd_ctx_free(cx);
    return false;
}

void herd_preview_examples(herd_ctx *cx, herd_train_options *opt) {
    const herd_preparation p = herd_preparation_new(cx, opt, "");
    herd_check_data(&p);
    herd_corpus_options options = herd_corpus_options_of(&p);
    options.sample_one_in = opt->archives;
    options.samples_per_iter = INT32_MAX;
    options.valid_list = "";
    options.valid_utts = options.train_utts = 0;
    if (opt->driver == HERD_CHAIN)
        options.chain.frames_per_iter = INT32_MAX;
    opt->corpus = herd_corpus_open_inputs(cx, &options);
    if (opt->driver == HERD_CHAIN && !herd_error(cx))
        opt->corpus->options.labels = herd_trial_supervision(&p, opt->corpus);
    herd_corpus_open_labels(cx, opt->corpus);
    herd_survey survey = herd_corpus_survey(cx, opt->corpus, (herd_fetch_progress){0});
    herd_survey_check_missing(cx, opt->corpus, &survey);
}

herd_nnet *herd_preview_network(herd_ctx *cx, herd_train_options *opt) {
    const char *first = herd_model_path(cx, opt, 0);
    if (!*opt->input_model && herd_exists(first))
        return herd_nnet_load(cx, first);
    const herd_preparation p = herd_preparation_new(cx, opt, "");
    return herd_reference_network(&p);
}
