/* Archives of examples: making them with Kaldi's scripts, and adopting a folder of them. */
#include "base/text.h"
#include "model/computable.h"
#include "steps/config/egs_dir.h"
#include "steps/train/prepare/preparation.h"

herd_egs_context herd_egs_context_of(const herd_preparation *p) {
    const herd_train_options *opt = p->opt;
    int left = 0, right = 0, modulus;
    if (!*opt->input_model) {
        left = herd_config_variable(p, "model_left_context");
        right = herd_config_variable(p, "model_right_context");
    } else if (!herd_nnet_context(p->cx, herd_nnet_load(p->cx, opt->input_model), &left, &right,
                                  &modulus)) {
        herd_fail(p->cx, "%s: " HERD_NOT_SIMPLE, opt->input_model);
    }
    int shifts = opt->driver == HERD_CHAIN ? opt->subsampling / 2 : 0;
    left += shifts;
    right += shifts;
    return (herd_egs_context){
        .left = left + opt->chunk_left,
        .right = right + opt->chunk_right,
        .left_initial = opt->chunk_left_initial < 0 ? -1 : left + opt->chunk_left_initial,
        .right_final = opt->chunk_right_final < 0 ? -1 : right + opt->chunk_right_final,
    };
}

static const char *width_of_examples(const herd_preparation *p) {
    return herd_trains_frames(p->opt) ? herd_format(p->cx, "%d", p->opt->frames_per_eg)
                                      : p->opt->chunk_width;
}

void herd_make_archives(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    const herd_train_options *opt = p->opt;
    bool chain = opt->driver == HERD_CHAIN;
    const char *labels = chain ? opt->lat_dir : opt->raw ? opt->targets : opt->ali_dir, *own;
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
                          herd_config_variable(p, "num_targets"));
    herd_egs_context c = herd_egs_context_of(p);
    herd_shell(cx, "utils/split_data.sh %s %d", opt->feat_dir,
               opt->egs_jobs > 0 ? opt->egs_jobs : p->ali_parts);
    herd_shell(cx,
               "steps/nnet3/%t %t --cmd %s --cmvn-opts %s --online-ivector-dir %s "
               "--left-context %d --right-context %d --left-context-initial %d "
               "--right-context-final %d --stage %d --frames-per-eg %s --srand %d %t %s %t %s %s",
               chain      ? "chain/get_egs.sh"
               : opt->raw ? "get_egs_targets.sh"
                          : "get_egs.sh",
               opt->egs_opts, *opt->egs_cmd ? opt->egs_cmd : opt->cmd, opt->cmvn_opts,
               opt->ivector_dir, c.left, c.right, c.left_initial, c.right_final, opt->egs_stage,
               width_of_examples(p), opt->seed, own, opt->feat_dir,
               chain ? herd_shell_quote(cx, opt->dir) : "", labels, opt->egs_dir);
}

static void expect_info(const herd_preparation *p, const char *name, const char *wanted,
                        bool or_more) {
    const char *found =
        herd_first_line(p->cx, p->opt->egs_dir, herd_format(p->cx, "info/%s", name));
    int has = 0, needs = 0;
    bool more =
        or_more && herd_parse_int(found, &has) && herd_parse_int(wanted, &needs) && has > needs;
    if (*found && *wanted && strcmp(found, wanted) != 0 && !more)
        herd_fail(p->cx, "%s/info/%s is %s, but this run needs %s", p->opt->egs_dir, name, found,
                  wanted);
}

/* The dimensions of the examples are left to the trainer, which checks every minibatch. */
void herd_adopt_archives(const herd_preparation *p) {
    static const char *const properties[] = {"cmvn_opts", "splice_opts",       "info/final.ie.id",
                                             "final.mat", "global_cmvn.stats", "online_cmvn"};
    herd_ctx *cx = p->cx;
    herd_egs_dir_inspect(cx, p->opt);
    if (p->opt->standalone) {
        if (p->opt->driver == HERD_CHAIN)
            herd_copy_into_run(p, p->opt->egs_dir, "den.fst");
        return;
    }
    herd_egs_context c = herd_egs_context_of(p);
    expect_info(p, "frames_per_eg", width_of_examples(p), false);
    expect_info(p, "left_context", herd_format(cx, "%d", c.left), true);
    expect_info(p, "right_context", herd_format(cx, "%d", c.right), true);
    expect_info(p, "left_context_initial", herd_format(cx, "%d", c.left_initial), false);
    expect_info(p, "right_context_final", herd_format(cx, "%d", c.right_final), false);
    if (*p->opt->ivector_dir)
        expect_info(p, "final.ie.id", herd_first_line(cx, p->opt->ivector_dir, "final.ie.id"),
                    false);
    for (int i = 0; i < HERD_LEN(properties); i++)
        herd_copy_into_run(p, p->opt->egs_dir, properties[i]);
}
