/* The choice between direct mode and archives, and the run's flags as the options of a corpus. */
#include <stdio.h>

#include "base/text.h"
#include "corpus/chain_labels.h"
#include "corpus/cmvn.h"
#include "corpus/corpus.h"
#include "steps/config/network_dims.h"
#include "steps/train/prepare/preparation.h"

/* The lines of allowed_lengths.txt, with commas between them. */
static const char *allowed_lengths(const herd_preparation *p) {
    const char *path = herd_format(p->cx, "%s/allowed_lengths.txt", p->opt->feat_dir);
    herd_strings lines = herd_clean_lines(p->cx, herd_read_text_file(p->cx, path));
    herd_text list = herd_text_new(p->cx);
    HERD_EACH (line, lines) {
        int length = 0;
        if (herd_parse_int(*line, &length) && length > 0)
            herd_text_printf(&list, "%s%d", list.n ? "," : "", length);
        else if (**line)
            herd_fail(p->cx, "%s has '%s', which is no number of frames", path, *line);
    }
    if (!list.n)
        herd_fail(p->cx, "%s has no length", path);
    return list.v;
}

static void apply_chain_flags(const herd_preparation *p, herd_corpus_options *o) {
    const herd_train_options *opt = p->opt;
    o->label_type = (opt->flat_start ? herd_whole_supervision : herd_chunk_supervision).name;
    if (opt->flat_start)
        o->num_frames = allowed_lengths(p);
    o->format.subsampling = opt->subsampling;
    o->chain.frames_per_iter = HERD_MAX(opt->frames_per_iter, 1);
    o->chain.alignment_subsampling = opt->alignment_subsampling;
    o->chain.left_tolerance = opt->left_tolerance;
    o->chain.right_tolerance = opt->right_tolerance;
    if (opt->alignment_subsampling < 1)
        herd_fail(p->cx, "--chain.alignment-subsampling-factor must be positive");
}

/* As in the drivers' calls of get_egs.sh, the flags override what --egs.opts says. */
static void apply_flags(const herd_preparation *p, herd_corpus_options *o) {
    const herd_train_options *opt = p->opt;
    o->data_dir = opt->feat_dir;
    o->ivector_dir = opt->ivector_dir;
    o->cmvn_opts = opt->cmvn_opts;
    if (opt->standalone && !*o->cmvn_opts &&
        !herd_exists(herd_format(p->cx, "%s/cmvn.scp", opt->feat_dir)))
        o->cmvn_opts = "--norm-means=false";
    o->label_type = !opt->raw ? "alignments" : opt->dense_targets ? "dense" : "sparse";
    o->labels = opt->raw ? opt->targets : opt->ali_dir;
    o->num_frames = herd_egs_width(p);
    o->samples_per_iter = opt->samples_per_iter;
    o->seed = opt->seed;
    o->valid_list = opt->valid_list;
    o->max_missing = opt->max_missing;
    if (opt->driver == HERD_CHAIN)
        apply_chain_flags(p, o);
}

/* Sets *lacking to what only get_egs.sh can do of --egs.opts, or to NULL. */
static herd_corpus_options options_of_flags(const herd_preparation *p, const char **lacking) {
    herd_corpus_options o = p->opt->driver == HERD_CHAIN
                                ? herd_chain_corpus_defaults(p->opt->flat_start)
                                : herd_corpus_defaults();
    if (p->opt->standalone)
        o.subset_utts = -1;
    *lacking = herd_corpus_apply_script_options(p->cx, &o, p->opt->egs_opts);
    if (o.format.subsampling != 1 && p->opt->driver != HERD_CHAIN) {
        *lacking = "--frame-subsampling-factor";
        o.format.subsampling = 1;
    }
    apply_flags(p, &o);
    return o;
}

herd_corpus_options herd_data_options_of(const herd_preparation *p) {
    const char *lacking;
    return options_of_flags(p, &lacking);
}

herd_corpus_options herd_corpus_options_of(const herd_preparation *p) {
    const herd_train_options *opt = p->opt;
    herd_corpus_options o = herd_data_options_of(p);
    herd_egs_context c = herd_egs_context_of(p);
    o.format.left = c.left;
    o.format.right = c.right;
    o.format.left_initial = c.left_initial;
    o.format.right_final = c.right_final;
    if (opt->raw && !opt->dense_targets)
        o.format.classes =
            opt->standalone ? herd_nnet_dim(herd_reference_network(p), HERD_NODE_OUTPUT, "output")
                            : herd_config_variable(p, "num_targets");
    return o;
}

/* What the run needs and direct mode lacks, or NULL. */
static const char *beyond_direct_mode(const herd_preparation *p) {
    const char *lacking;
    herd_corpus_options o = options_of_flags(p, &lacking);
    if (lacking)
        return herd_format(p->cx, "direct mode lacks %s of --egs.opts", lacking);
    herd_ctx *trial = herd_ctx_apart(p->cx);
    herd_cmvn_options_parse(trial, o.cmvn_opts, o.online_cmvn);
    if (herd_error(trial))
        return herd_format(p->cx, "direct mode cannot follow --feat.cmvn-opts (%s)",
                           herd_error(trial));
    return NULL;
}

/* Why a script may expect to find archives after the run, or NULL. */
static const char *wish_for_archives(const herd_preparation *p) {
    const herd_train_options *opt = p->opt;
    if (!opt->remove_egs)
        return "--cleanup.remove-egs=false asks to keep them";
    if (!opt->cleanup)
        return "--cleanup=false asks to keep them";
    if (herd_exists(IN_DIR("egs/.nodelete")))
        return herd_format(p->cx, "%s asks to keep them", IN_DIR("egs/.nodelete"));
    return opt->egs_stage > 0 ? "--egs.stage goes on with making them" : NULL;
}

bool herd_choose_direct_mode(const herd_preparation *p) {
    const herd_train_options *opt = p->opt;
    if (!strcmp(opt->egs_mode, "archives"))
        return false;
    bool demanded = !strcmp(opt->egs_mode, "direct") || opt->standalone;
    const char *beyond = beyond_direct_mode(p), *wish = demanded ? NULL : wish_for_archives(p);
    if (beyond && demanded)
        herd_fail(p->cx, "%s. %s", beyond,
                  opt->standalone ? "Make archives, and give --egs.dir"
                                  : "Give --egs.mode=archives");
    else if ((beyond || wish) && !herd_error(p->cx))
        printf("Using archives, since %s%s\n", beyond ? beyond : wish,
               beyond ? "" : "; --egs.mode=direct would do without");
    return !beyond && !wish;
}

void herd_check_egs_mode(const herd_preparation *p, bool just_chosen) {
    const herd_train_options *opt = p->opt;
    if (!strcmp(opt->egs_mode, opt->corpus ? "archives" : "direct"))
        herd_fail(p->cx, "--egs.mode=%s does not suit %s, which %s. Leave that flag out, or %s",
                  opt->egs_mode, opt->egs_dir,
                  opt->corpus ? "is of a run in direct mode" : "holds archives",
                  opt->own_egs ? "train afresh in another --dir" : "--egs.dir");
    if (!opt->corpus && !just_chosen && !opt->standalone && !strcmp(opt->egs_mode, "auto") &&
        !herd_error(p->cx))
        printf("Using archives, since %s\n",
               opt->own_egs ? "this run began on them" : "--egs.dir gives them");
}
