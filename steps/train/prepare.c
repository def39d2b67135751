#include "steps/train/prepare.h"

#include <stdio.h>
#include <unistd.h>

#include "infer/lda_stats.h"
#include "io/matrix.h"
#include "model/computable.h"
#include "steps/config/egs_dir.h"
#include "steps/config/files.h"

typedef struct {
    herd_ctx *cx;
    herd_train_options *opt;
    const char *herd;
    const char *source;                     /* The folder of the alignments, or "". */
    const char *init_config, *final_config; /* The first is NULL if there is no LDA transform. */
    int parts;                              /* Of the alignments. */
} job;

#define AT(name) herd_format(j->cx, "%s/%s", j->opt->dir, name)
#define LOG(name) herd_format(j->cx, "%s/log/%s.log", j->opt->dir, name)
#define SOURCE(name) herd_format(j->cx, "%s/%s", j->source, name)

static void copy_in(const job *j, const char *folder, const char *name) {
    const char *path = herd_format(j->cx, "%s/%s", folder, name), *slash = strrchr(path, '/');
    if (herd_exists(path))
        herd_shell(j->cx, "[ %s -ef %s ] || cp -f %s %s", path, AT(slash + 1), path, j->opt->dir);
}

static void make_phone_lm(job *j) {
    herd_shell(j->cx,
               "%t %s gunzip -c $(seq -f %s %d) \\| ali-to-phones %s ark:- ark:- \\| "
               "chain-est-phone-lm %t ark:- %s",
               j->opt->cmd, LOG("make_phone_lm"), SOURCE("ali.%g.gz"), j->parts,
               SOURCE("final.mdl"), j->opt->lm_opts, AT("phone_lm.fst"));
}

static void make_denominator(job *j) {
    copy_in(j, j->source, "tree");
    herd_shell(j->cx, "%t %s copy-transition-model %s %s '&&' chain-make-den-fst %s %s %s %s %s",
               j->opt->cmd, LOG("make_den_fst"), SOURCE("final.mdl"), AT("0.trans_mdl"), AT("tree"),
               AT("0.trans_mdl"), AT("phone_lm.fst"), AT("den.fst"), AT("normalization.fst"));
}

/* A number that xconfig_to_configs.py left in configs/vars. */
static int variable(const job *j, const char *name) {
    herd_strings lines = herd_clean_lines(j->cx, herd_read_text_file(j->cx, AT("configs/vars")));
    int value = INT32_MIN;
    HERD_EACH (line, lines) {
        herd_strings parts = herd_split(j->cx, *line, "=");
        if (parts.n == 2 && !strcmp(herd_trim((char *)parts.v[0]), name))
            herd_parse_int(herd_trim((char *)parts.v[1]), &value);
    }
    if (value == INT32_MIN)
        herd_fail(j->cx, "%s has no %s", AT("configs/vars"), name);
    return value == INT32_MIN ? 0 : value;
}

typedef struct {
    int left, right, initial, final;
} context;

static context context_of_examples(const job *j) {
    const herd_train_options *opt = j->opt;
    int left = 0, right = 0, modulus;
    if (!*opt->input_model) {
        left = variable(j, "model_left_context");
        right = variable(j, "model_right_context");
    } else if (!herd_nnet_context(j->cx, herd_nnet_load(j->cx, opt->input_model), &left, &right,
                                  &modulus)) {
        herd_fail(j->cx, "%s: " HERD_NOT_SIMPLE, opt->input_model);
    }
    int shifts = opt->driver == HERD_CHAIN ? opt->subsampling / 2 : 0;
    left += shifts;
    right += shifts;
    return (context){left + opt->chunk_left, right + opt->chunk_right,
                     opt->chunk_left_initial < 0 ? -1 : left + opt->chunk_left_initial,
                     opt->chunk_right_final < 0 ? -1 : right + opt->chunk_right_final};
}

static const char *width_of_examples(const job *j) {
    return herd_trains_frames(j->opt) ? herd_format(j->cx, "%d", j->opt->frames_per_eg)
                                      : j->opt->chunk_width;
}

static void make_examples(job *j) {
    herd_ctx *cx = j->cx;
    const herd_train_options *opt = j->opt;
    bool chain = opt->driver == HERD_CHAIN;
    const char *labels = chain ? opt->lat_dir : opt->raw ? opt->targets : opt->ali_dir, *own;
    if (!*opt->feat_dir || !*labels)
        herd_fail(cx, "without --egs.dir, --feat-dir and %s are required",
                  chain      ? "--lat-dir"
                  : opt->raw ? "--targets-scp"
                             : "--ali-dir");
    if (chain)
        own = herd_format(cx,
                          "--left-tolerance %d --right-tolerance %d --frame-subsampling-factor %d "
                          "--alignment-subsampling-factor %d --frames-per-iter %d",
                          opt->left_tolerance, opt->right_tolerance, opt->subsampling,
                          opt->alignment_subsampling, opt->frames_per_iter);
    else
        own = herd_format(cx, "--samples-per-iter %d", opt->samples_per_iter);
    if (opt->raw && opt->dense_targets)
        own = herd_format(cx, "%s --target-type dense", own);
    else if (opt->raw)
        own = herd_format(cx, "%s --target-type sparse --num-targets %d", own,
                          variable(j, "num_targets"));
    context c = context_of_examples(j);
    herd_shell(cx, "utils/split_data.sh %s %d", opt->feat_dir,
               opt->egs_jobs > 0 ? opt->egs_jobs : j->parts);
    herd_shell(cx,
               "steps/nnet3/%t %t --cmd %s --cmvn-opts %s --online-ivector-dir %s "
               "--left-context %d --right-context %d --left-context-initial %d "
               "--right-context-final %d --stage %d --frames-per-eg %s --srand %d %t %s %t %s %s",
               chain      ? "chain/get_egs.sh"
               : opt->raw ? "get_egs_targets.sh"
                          : "get_egs.sh",
               opt->egs_opts, *opt->egs_cmd ? opt->egs_cmd : opt->cmd, opt->cmvn_opts,
               opt->ivector_dir, c.left, c.right, c.initial, c.final, opt->egs_stage,
               width_of_examples(j), opt->seed, own, opt->feat_dir,
               chain ? herd_shell_quote(cx, opt->dir) : "", labels, opt->egs_dir);
}

static void expect_info(const job *j, const char *name, const char *wanted, bool or_more) {
    const char *found =
        herd_first_line(j->cx, j->opt->egs_dir, herd_format(j->cx, "info/%s", name));
    int has = 0, needs = 0;
    bool more =
        or_more && herd_parse_int(found, &has) && herd_parse_int(wanted, &needs) && has > needs;
    if (*found && *wanted && strcmp(found, wanted) != 0 && !more)
        herd_fail(j->cx, "%s/info/%s is %s, but this run needs %s", j->opt->egs_dir, name, found,
                  wanted);
}

/* Dimensions are left to the trainer, which checks every minibatch. */
static void adopt_examples(job *j) {
    static const char *const properties[] = {"cmvn_opts", "splice_opts",       "info/final.ie.id",
                                             "final.mat", "global_cmvn.stats", "online_cmvn"};
    herd_ctx *cx = j->cx;
    herd_egs_dir_inspect(cx, j->opt);
    if (j->opt->standalone) {
        if (j->opt->driver == HERD_CHAIN && !herd_exists(j->opt->chain.graph))
            herd_shell(cx, "cp %s/den.fst %s", j->opt->egs_dir, j->opt->dir);
        return;
    }
    context c = context_of_examples(j);
    expect_info(j, "frames_per_eg", width_of_examples(j), false);
    expect_info(j, "left_context", herd_format(cx, "%d", c.left), true);
    expect_info(j, "right_context", herd_format(cx, "%d", c.right), true);
    expect_info(j, "left_context_initial", herd_format(cx, "%d", c.initial), false);
    expect_info(j, "right_context_final", herd_format(cx, "%d", c.final), false);
    if (*j->opt->ivector_dir)
        expect_info(j, "final.ie.id", herd_first_line(cx, j->opt->ivector_dir, "final.ie.id"),
                    false);
    for (int i = 0; i < HERD_LEN(properties); i++)
        copy_in(j, j->opt->egs_dir, properties[i]);
}

static void estimate_transform(job *j) {
    herd_ctx *cx = j->cx;
    const herd_train_options *opt = j->opt;
    int count = HERD_MIN(opt->archives, opt->lda_jobs);
    herd_shell(cx, "%t %s %s nnet3-init --srand=-2 %s %s", opt->cmd, LOG("nnet_init"), j->herd,
               j->init_config, AT("init.raw"));
    herd_shell(cx, "%t JOB=1:%d %s %s %t-acc-lda-stats --rand-prune=%t %s %s %s", opt->cmd, count,
               LOG("get_lda_stats.JOB"), j->herd, herd_program_prefix(opt),
               herd_format(cx, "%g", opt->lda_prune), AT("init.raw"),
               herd_format(cx, "ark:%s |", herd_read_archive(cx, opt, "JOB", "")),
               AT("JOB.lda_stats"));
    herd_strings files = {0};
    for (int i = 1; i <= count; i++)
        *HERD_PUSH(cx, files) = herd_format(cx, "%s/%d.lda_stats", opt->dir, i);
    herd_mat transform = herd_lda_transform(cx, files);
    herd_out *out = herd_out_open(cx, AT("lda.mat"), true);
    herd_write_mat(out, transform);
    herd_out_close(out);
    HERD_EACH (file, files)
        unlink(*file);
    if (!opt->standalone)
        herd_symlink(cx, "../lda.mat", AT("configs/lda.mat"));
}

/* Scales for the softmax's input that damp the common pdfs, with a mean of 1. */
static void count_pdfs(job *j) {
    herd_ctx *cx = j->cx;
    herd_shell(cx,
               "%t %s gunzip -c $(seq -f %s %d) \\| ali-to-post ark:- ark:- \\| "
               "post-to-tacc --binary=false --per-pdf=true %s ark:- %s",
               j->opt->cmd, LOG("acc_pdf"), SOURCE("ali.%g.gz"), j->parts, SOURCE("final.mdl"),
               AT("pdf_counts"));
    herd_vec scales = herd_load_vec(cx, AT("pdf_counts"));
    double mean_count = 0, mean_scale = 0;
    HERD_EACH (count, scales)
        mean_count += (double)*count / scales.n;
    HERD_EACH (v, scales) {
        *v = (float)pow(*v + 0.01 * mean_count, j->opt->prior_scale_power);
        mean_scale += (double)*v / scales.n;
    }
    HERD_EACH (v, scales)
        *v = (float)(*v / mean_scale);
    herd_out *out = herd_out_open(cx, AT("presoftmax_prior_scale.vec"), false);
    herd_write_vec(out, scales);
    herd_out_close(out);
    herd_symlink(cx, "../presoftmax_prior_scale.vec", AT("configs/presoftmax_prior_scale.vec"));
}

/* A copy of --config in which the matrix named lda.mat is the one just estimated. */
static const char *config_with_transform(const job *j) {
    static const char name[] = "lda.mat";
    herd_strings lines = herd_clean_lines(j->cx, herd_read_text_file(j->cx, j->final_config));
    herd_text text = herd_text_new(j->cx);
    bool found = false;
    HERD_EACH (line, lines) {
        const char *key = strstr(*line, "matrix="), *end = key ? key + strcspn(key, " \t") : NULL;
        bool named = key && !strncmp(end - strlen(name), name, strlen(name));
        if (named)
            herd_text_printf(&text, "%.*smatrix='%s'%s\n", (int)(key - *line), *line, AT(name),
                             end);
        else
            herd_text_printf(&text, "%s\n", *line);
        found |= named;
    }
    if (!found)
        herd_fail(j->cx, "%s has no matrix=%s to take the LDA transform", j->final_config, name);
    herd_put_file(j->cx, AT("with-lda.config"), text.v);
    return AT("with-lda.config");
}

static void make_first_model(job *j) {
    herd_ctx *cx = j->cx;
    const herd_train_options *opt = j->opt;
    bool chain = opt->driver == HERD_CHAIN;
    const char *net = *opt->input_model ? opt->input_model : AT("0.raw");
    if (!*opt->input_model)
        herd_shell(cx, "%t %s %s nnet3-init --srand=%d %t %s %s", opt->cmd, LOG("init_model"),
                   j->herd,
                   opt->raw ? opt->seed
                   : chain  ? -1
                            : -3,
                   j->init_config ? herd_shell_quote(cx, AT("init.raw")) : "",
                   *opt->init_config ? config_with_transform(j) : j->final_config, net);
    else if (opt->raw)
        herd_nnet_save(cx, herd_nnet_load(cx, net), AT("0.raw"), true);
    if (opt->raw)
        return;
    if (chain)
        herd_shell(cx, "%t %s %s nnet3-am-init %s %s %s", opt->cmd, LOG("init_mdl"), j->herd,
                   AT("0.trans_mdl"), net, AT("0.mdl"));
    else
        herd_shell(cx, "%t %s %s nnet3-am-init %s %s - \\| nnet3-am-train-transitions - %s %s",
                   opt->cmd, LOG("init_mdl"), j->herd, SOURCE("final.mdl"), net,
                   herd_format(cx, "ark:gunzip -c %s/ali.*.gz |", herd_shell_quote(cx, j->source)),
                   AT("0.mdl"));
}

/* What Kaldi's decoding and alignment scripts look for beside the model. */
static void describe_folder(job *j) {
    const char *parts = herd_first_line(j->cx, j->source, "num_jobs");
    if (!herd_parse_int(parts, &j->parts) || j->parts < 1)
        herd_fail(j->cx, "%s is missing, or holds no number", SOURCE("num_jobs"));
    copy_in(j, j->source, "phones.txt");
    herd_put_file(j->cx, AT("num_jobs"), herd_format(j->cx, "%d\n", j->parts));
    if (j->opt->driver == HERD_CHAIN)
        herd_put_file(j->cx, AT("frame_subsampling_factor"),
                      herd_format(j->cx, "%d\n", j->opt->subsampling));
    else
        copy_in(j, j->source, "tree");
}

static void run_stage(job *j, herd_state *state, int number, const char *doing,
                      void (*work)(job *)) {
    if (state->next > number || herd_error(j->cx))
        return;
    printf("%s\n", doing);
    work(j);
    herd_state_advance(state, number + 1);
}

void herd_prepare(herd_ctx *cx, herd_train_options *opt, herd_state *state, const char *herd) {
    bool chain = opt->driver == HERD_CHAIN;
    job preparing = {cx, opt, herd, chain ? opt->tree_dir : opt->ali_dir, .parts = 1},
        *j = &preparing;
    j->final_config = opt->standalone ? opt->config : AT("configs/final.config");
    j->init_config = opt->standalone ? opt->init_config : AT("configs/init.config");
    if (*opt->input_model || !*j->init_config || (!opt->standalone && !herd_exists(j->init_config)))
        j->init_config = NULL;
    if (*j->source)
        describe_folder(j);
    herd_put_file(cx, AT("srand"), herd_format(cx, "%d\n", opt->seed));

    int examples = opt->driver & (HERD_DNN | HERD_RNN) ? -4 : -3;
    if (chain && *j->source) {
        run_stage(j, state, -6, "Estimating the phone language model", make_phone_lm);
        run_stage(j, state, -5, "Making the denominator graph", make_denominator);
    }
    if (opt->own_egs)
        run_stage(j, state, examples, "Making examples", make_examples);
    if (!herd_error(cx))
        adopt_examples(j);
    if (j->init_config)
        run_stage(j, state, examples + 1, "Estimating the LDA transform", estimate_transform);
    if (*opt->ali_dir && !*opt->input_model)
        run_stage(j, state, -2, "Counting the pdfs", count_pdfs);
    run_stage(j, state, -1, "Making the first model", make_first_model);
}
