/* The model that iteration 0 starts from, and the counts of pdfs that its config may name. */
#include "base/text.h"
#include "io/matrix.h"
#include "steps/train/prepare/preparation.h"

/* Writes the scales of the softmax's input, which damp the common pdfs and have a mean of 1. */
void herd_count_pdfs(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    herd_shell(cx,
               "%t %s ali-to-post %s ark:- \\| "
               "post-to-tacc --binary=false --per-pdf=true %s ark:- %s",
               p->opt->cmd, LOG_OF("acc_pdf"), JOB_WORD(herd_alignments_rspecifier(p)),
               JOB_WORD(IN_ALI_DIR("final.mdl")), JOB_WORD(IN_DIR("pdf_counts")));
    herd_vec scales = herd_load_vec(cx, IN_DIR("pdf_counts"));
    double mean_count = 0, mean_scale = 0;
    HERD_EACH (count, scales)
        mean_count += (double)*count / scales.n;
    HERD_EACH (v, scales) {
        *v = (float)pow(*v + 0.01 * mean_count, p->opt->prior_scale_power);
        mean_scale += (double)*v / scales.n;
    }
    HERD_EACH (v, scales)
        *v = (float)(*v / mean_scale);
    herd_out *out = herd_out_open(cx, IN_DIR("presoftmax_prior_scale.vec"), false);
    herd_write_vec(out, scales);
    herd_out_close(out);
    herd_symlink(cx, "../presoftmax_prior_scale.vec", IN_DIR("configs/presoftmax_prior_scale.vec"));
}

/* A copy of --config in which the matrix named lda.mat is the one just estimated. */
static const char *config_with_transform(const herd_preparation *p) {
    static const char name[] = "lda.mat";
    herd_strings lines = herd_clean_lines(p->cx, herd_read_text_file(p->cx, p->final_config));
    herd_text text = herd_text_new(p->cx);
    bool found = false;
    HERD_EACH (line, lines) {
        const char *key = strstr(*line, "matrix="), *end = key ? key + strcspn(key, " \t") : NULL;
        bool named = key && !strncmp(end - strlen(name), name, strlen(name));
        if (named)
            herd_text_printf(&text, "%.*smatrix='%s'%s\n", (int)(key - *line), *line, IN_DIR(name),
                             end);
        else
            herd_text_printf(&text, "%s\n", *line);
        found |= named;
    }
    if (!found)
        herd_fail(p->cx, "%s has no matrix=%s to take the LDA transform", p->final_config, name);
    herd_put_file(p->cx, IN_DIR("with-lda.config"), text.v);
    return IN_DIR("with-lda.config");
}

static void init_network(const herd_preparation *p) {
    const herd_train_options *opt = p->opt;
    int seed = opt->raw ? opt->seed : opt->driver == HERD_CHAIN ? -1 : -3;
    herd_shell(p->cx, "%t %s %s nnet3-init --srand=%d %t %s %s", opt->cmd, LOG_OF("init_model"),
               JOB_WORD(p->herd), seed,
               p->init_config ? herd_shell_quote(p->cx, JOB_WORD(IN_DIR("init.raw"))) : "",
               JOB_WORD(*opt->init_config ? config_with_transform(p) : p->final_config),
               JOB_WORD(IN_DIR("0.raw")));
}

void herd_make_first_model(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    const herd_train_options *opt = p->opt;
    const char *net = *opt->input_model ? opt->input_model : IN_DIR("0.raw");
    if (!*opt->input_model)
        init_network(p);
    else if (opt->raw && strcmp(net, IN_DIR("0.raw")) != 0)
        herd_nnet_save(cx, herd_nnet_load(cx, net), IN_DIR("0.raw"), true);
    if (opt->raw)
        return;
    if (opt->driver == HERD_CHAIN)
        herd_shell(cx, "%t %s %s nnet3-am-init %s %s %s", opt->cmd, LOG_OF("init_mdl"),
                   JOB_WORD(p->herd), JOB_WORD(IN_DIR("0.trans_mdl")), JOB_WORD(net),
                   JOB_WORD(IN_DIR("0.mdl")));
    else
        herd_shell(cx, "%t %s %s nnet3-am-init %s %s - \\| nnet3-am-train-transitions - %s %s",
                   opt->cmd, LOG_OF("init_mdl"), JOB_WORD(p->herd),
                   JOB_WORD(IN_ALI_DIR("final.mdl")), JOB_WORD(net),
                   JOB_WORD(herd_alignments_rspecifier(p)), JOB_WORD(IN_DIR("0.mdl")));
}
