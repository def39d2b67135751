#include "steps/config/egs_dir.h"

#include "base/text.h"
#include "corpus/source.h"
#include "egs/sizes.h"
#include "steps/config/shell_utils.h"

enum { STAND_IN_EXAMPLES = 500, PRIOR_MINIBATCH = 128 };

static herd_filter *read_file(herd_ctx *cx, const herd_train_options *opt, const char *path) {
    return herd_egs_reader(cx, herd_format(cx, "%s:%s", opt->multitask ? "scp" : "ark", path),
                           opt->driver == HERD_CHAIN ? HERD_CHAIN_EGS : HERD_FRAME_EGS);
}

/* Multitask examples may have a table of output names or of weights beside them. Returns its
 * rspecifier, or "". `number` is that of an archive, or NULL for a diagnostic set. */
static const char *task_table(herd_ctx *cx, const herd_train_options *opt, const char *set,
                              const char *table, const char *number) {
    const char *stem = herd_format(cx, "%s/%s.%s", opt->egs_dir, set, table);
    if (!opt->multitask || !herd_exists(herd_format(cx, "%s%s.ark", stem, number ? ".1" : "")))
        return "";
    return herd_format(cx, "ark:%s%s%s.ark", stem, number ? "." : "", number ? number : "");
}

/* No minibatch is larger than those of training, so that it fits wherever they do. */
static herd_filter *merge_up_to(herd_ctx *cx, const herd_train_options *opt, herd_filter *source,
                                int largest) {
    largest =
        HERD_MIN(largest, herd_minibatch_size(herd_parse_sizes(cx, opt->minibatch), 1, INT32_MAX));
    return herd_merge_filter(cx, source,
                             &(herd_merge_options){.sizes = herd_format(cx, "1:%d", largest)});
}

const char *herd_archive_path(herd_ctx *cx, const herd_train_options *opt, const char *number) {
    return herd_format(cx, "%s/%s.%s.%s", opt->egs_dir, herd_egs_word(opt), number,
                       opt->multitask ? "scp" : "ark");
}

herd_filter *herd_archive_egs(herd_ctx *cx, const herd_train_options *opt, const char *number,
                              herd_copy_options copy) {
    copy.outputs = task_table(cx, opt, herd_egs_word(opt), "output", number);
    copy.weights = task_table(cx, opt, herd_egs_word(opt), "weight", number);
    return herd_copy_filter(cx, read_file(cx, opt, herd_archive_path(cx, opt, number)), &copy);
}

static const char *set_path(herd_ctx *cx, const herd_train_options *opt, const char *name) {
    return herd_format(cx, "%s/%s.%s", opt->egs_dir, name,
                       opt->multitask ? "scp" : herd_egs_word(opt));
}

herd_filter *herd_diagnostic_egs(herd_ctx *cx, const herd_train_options *opt, const char *name,
                                 int largest) {
    if (opt->corpus)
        return merge_up_to(cx, opt,
                           herd_corpus_egs(cx, opt->corpus, (herd_corpus_selection){.set = name}),
                           largest);
    const char *path = set_path(cx, opt, name);
    herd_copy_options copy = herd_copy_defaults();
    if (!herd_exists(path)) {
        herd_subset_options subset = {.count = STAND_IN_EXAMPLES};
        herd_filter *first = herd_archive_egs(cx, opt, "1", copy);
        return merge_up_to(cx, opt, herd_subset_filter(cx, first, &subset), largest);
    }
    copy.outputs = task_table(cx, opt, name, "output", NULL);
    copy.weights = task_table(cx, opt, name, "weight", NULL);
    return merge_up_to(cx, opt, herd_copy_filter(cx, read_file(cx, opt, path), &copy), largest);
}

int herd_prior_archive(const herd_train_options *opt, int job) {
    return opt->prior_jobs > opt->archives ? 1 : job;
}

herd_filter *herd_prior_egs(herd_ctx *cx, const herd_train_options *opt, int job) {
    if (opt->corpus) {
        herd_corpus_selection some = {
            .archive = herd_prior_archive(opt, job), .seed = job, .limit = opt->prior_subset};
        some.epoch = opt->prior_jobs > opt->archives
                         ? job
                         : 0; /* So that they do not all share archive 1. */
        return merge_up_to(cx, opt, herd_corpus_egs(cx, opt->corpus, some), PRIOR_MINIBATCH);
    }
    const char *number = herd_format(cx, "%d", herd_prior_archive(opt, job));
    herd_filter *archive = herd_archive_egs(cx, opt, number, herd_copy_defaults());
    herd_subset_options subset = {.count = opt->prior_subset, .seed = job};
    return merge_up_to(cx, opt, herd_subset_filter(cx, archive, &subset), PRIOR_MINIBATCH);
}

static int frames_of_first(herd_ctx *parent, const herd_train_options *opt) {
    herd_ctx *cx = herd_ctx_new(parent);
    const herd_eg *eg = herd_egs_next(read_file(cx, opt, herd_archive_path(cx, opt, "1")));
    const herd_io *output = eg ? herd_eg_find(eg, "output") : NULL;
    int frames = output ? output->matrix.rows : 1;
    herd_ctx_free(cx);
    return frames;
}

void herd_egs_dir_load_corpus(herd_ctx *cx, herd_train_options *opt) {
    if (!opt->corpus && herd_corpus_is_saved(cx, opt->egs_dir))
        opt->corpus = herd_corpus_load(cx, opt->egs_dir);
}

static void inspect_corpus(herd_ctx *cx, herd_train_options *opt) {
    if (herd_error(cx))
        return;
    bool chain = opt->corpus->label_type->kind == HERD_CHAIN_EGS;
    if (chain != (opt->driver == HERD_CHAIN))
        herd_fail(cx, "%s is of a %s run", opt->egs_dir, chain ? "chain" : "frame-level");
    opt->archives = opt->corpus->index.archives;
    if (opt->standalone && herd_trains_frames(opt))
        opt->frames_per_eg = herd_usual_chunk_frames(&opt->corpus->options);
}

void herd_egs_dir_inspect(herd_ctx *cx, herd_train_options *opt) {
    herd_egs_dir_load_corpus(cx, opt);
    if (opt->corpus) {
        inspect_corpus(cx, opt);
        return;
    }
    const char *valid = set_path(cx, opt, "valid_diagnostic");
    opt->multitask = !herd_exists(valid);
    if (!herd_exists(set_path(cx, opt, "valid_diagnostic")))
        herd_fail(cx, "%s is missing", valid);
    const char *count = herd_first_line(cx, opt->egs_dir, "info/num_archives");
    if (*count && !(herd_parse_int(count, &opt->archives) && opt->archives > 0))
        herd_fail(cx, "%s/info/num_archives has '%s'", opt->egs_dir, count);
    for (int found = 0; !herd_error(cx) && (!*count || found < opt->archives); found++) {
        const char *path = herd_archive_path(cx, opt, herd_format(cx, "%d", found + 1));
        if (herd_exists(path))
            continue;
        if (*count || !found)
            herd_fail(cx, "%s is missing", path);
        opt->archives = found;
        break;
    }
    if (opt->standalone && herd_trains_frames(opt) && !herd_error(cx))
        opt->frames_per_eg = frames_of_first(cx, opt);
}
