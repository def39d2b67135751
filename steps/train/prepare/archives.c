/* Archives of examples: making them with Kaldi's scripts, and adopting a folder of them. */
#include "base/text.h"
#include "corpus/corpus.h"
#include "model/computable.h"
#include "steps/config/egs_dir.h"
#include "steps/train/prepare/preparation.h"

herd_egs_context herd_egs_context_of(const herd_preparation *p) {
    const herd_train_options *opt = p->opt;
    int left = 0, right = 0, modulus;
    if (!*opt->input_model && !opt->standalone) {
        left = herd_config_variable(p, "model_left_context");
        right = herd_config_variable(p, "model_right_context");
    } else if (!herd_nnet_context(p->cx, herd_reference_network(p), &left, &right, &modulus)) {
        herd_fail(p->cx, "%s: " HERD_NOT_SIMPLE,
                  *opt->input_model ? opt->input_model : opt->config);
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

const char *herd_egs_width(const herd_preparation *p) {
    return herd_trains_frames(p->opt) ? herd_format(p->cx, "%d", p->opt->frames_per_eg)
                                      : p->opt->chunk_width;
}

/* The script that makes the driver's examples, and what only that script is given. */
typedef struct {
    const char *name, *options, *labels;
} egs_script;

static egs_script script_for(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    const herd_train_options *opt = p->opt;
    const char *width =
        herd_format(cx, "--frames-per-eg %s", herd_shell_quote(cx, herd_egs_width(p)));
    const char *rate = herd_format(cx, "--frame-subsampling-factor %d --frames-per-iter %d",
                                   opt->subsampling, opt->frames_per_iter);
    if (opt->flat_start)
        return (egs_script){"chain/e2e/get_egs_e2e.sh", rate, opt->tree_dir};
    if (opt->driver == HERD_CHAIN)
        return (egs_script){
            "chain/get_egs.sh",
            herd_format(
                cx,
                "%s %s --left-tolerance %d --right-tolerance %d --alignment-subsampling-factor %d",
                width, rate, opt->left_tolerance, opt->right_tolerance, opt->alignment_subsampling),
            opt->lat_dir};
    const char *sizes = herd_format(cx, "%s --samples-per-iter %d", width, opt->samples_per_iter);
    if (!opt->raw)
        return (egs_script){"get_egs.sh", sizes, opt->ali_dir};
    const char *type = opt->dense_targets ? "dense"
                                          : herd_format(cx, "sparse --num-targets %d",
                                                        herd_config_variable(p, "num_targets"));
    return (egs_script){"get_egs_targets.sh", herd_format(cx, "%s --target-type %s", sizes, type),
                        opt->targets};
}

void herd_make_archives(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    const herd_train_options *opt = p->opt;
    egs_script script = script_for(p);
    herd_egs_context c = herd_egs_context_of(p);
    if (*opt->valid_list)
        herd_fail(cx, "--egs.valid-uttlist works only in direct mode");
    herd_corpus_remove_saved(cx, opt->egs_dir);
    herd_say_room_for_archives(p);
    herd_shell(cx, "utils/split_data.sh %s %d", opt->feat_dir,
               opt->egs_jobs > 0 ? opt->egs_jobs : p->ali_parts);
    herd_shell(cx,
               "steps/nnet3/%t %t --cmd %s --cmvn-opts %s --online-ivector-dir %s "
               "--left-context %d --right-context %d --left-context-initial %d "
               "--right-context-final %d --stage %d --srand %d %t %s %t %s %s",
               script.name, opt->egs_opts, *opt->egs_cmd ? opt->egs_cmd : opt->cmd, opt->cmvn_opts,
               opt->ivector_dir, c.left, c.right, c.left_initial, c.right_final, opt->egs_stage,
               opt->seed, script.options, opt->feat_dir,
               opt->driver == HERD_CHAIN ? herd_shell_quote(cx, opt->dir) : "", script.labels,
               opt->egs_dir);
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
    if (!p->opt->flat_start)
        expect_info(p, "frames_per_eg", herd_egs_width(p), false);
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
