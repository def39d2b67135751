/* The model that iteration 0 starts from, and the counts of pdfs that its config may name. */
#include "base/log.h"
#include "base/text.h"
#include "corpus/alignments.h"
#include "corpus/corpus.h"
#include "io/matrix.h"
#include "model/host_math.h"
#include "steps/train/prepare/preparation.h"
#include "steps/train/task_log.h"

bool herd_needs_pdf_counts(const herd_preparation *p) {
    return *p->opt->ali_dir && !*p->opt->input_model &&
           strstr(herd_read_text_file(p->cx, p->final_config), HERD_PRIOR_SCALES);
}

/* Archives were made from all of the alignments, so there no damage is forgiven. */
static herd_dvec count_transitions(const herd_preparation *p) {
    const herd_corpus *corpus = p->opt->corpus;
    bool same = corpus && corpus->label_type == &herd_alignment_labels &&
                !strcmp(corpus->options.labels, p->ali_dir);
    return herd_count_transitions(p->cx, p->ali_dir, same ? corpus->tables[HERD_LABELS] : NULL,
                                  corpus ? p->opt->max_missing : 0);
}

static void write_text_vector(herd_ctx *cx, const char *path, herd_vec v) {
    herd_out *out = herd_out_open(cx, path, false);
    herd_write_vec(out, v);
    herd_out_close(out);
}

/* Writes the scales of the softmax's input, which damp the common pdfs and have a mean of 1. */
void herd_count_pdfs(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    herd_transition_model model = herd_transition_model_load(cx, IN_ALI_DIR("final.mdl"));
    herd_vec scales = herd_pdf_counts(cx, &model, count_transitions(p));
    write_text_vector(cx, IN_DIR("pdf_counts"), scales);
    double mean_count = 0, mean_scale = 0;
    HERD_EACH (count, scales)
        mean_count += (double)*count / scales.n;
    HERD_EACH (v, scales) {
        *v = (float)pow(*v + 0.01 * mean_count, p->opt->prior_scale_power);
        mean_scale += (double)*v / scales.n;
    }
    HERD_EACH (v, scales)
        *v = (float)(*v / mean_scale);
    write_text_vector(cx, IN_DIR(HERD_PRIOR_SCALES), scales);
    herd_symlink(cx, "../" HERD_PRIOR_SCALES, IN_DIR("configs/" HERD_PRIOR_SCALES));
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

/* The transition probabilities and the first priors come from the alignments. */
static void make_acoustic_model(const herd_preparation *p, const char *net) {
    const double least_prior = 5e-6;
    herd_dvec counts = count_transitions(p);
    herd_ctx *cx = herd_ctx_new(p->cx);
    herd_task_log(cx, p->opt, "init_mdl", "am-init",
                  herd_format(cx, "%s with the alignments of %s", net, p->ali_dir));
    herd_am am = {.transitions = herd_transition_model_load(cx, IN_ALI_DIR("final.mdl")),
                  .net = herd_nnet_load(cx, net)};
    herd_train_transitions(&am.transitions, counts);
    herd_vec priors = herd_pdf_counts(cx, &am.transitions, counts);
    double frames = herd_vec_sum(priors);
    HERD_EACH (prior, priors)
        *prior = (float)fmax(*prior / frames, least_prior);
    if (!(frames > 0))
        herd_fail(cx, "%s has no aligned frames", p->ali_dir);
    if (!herd_error(cx))
        herd_am_set_priors(cx, &am, priors);
    herd_am_save(cx, &am, IN_DIR("0.mdl"), true);
    if (!herd_error(cx))
        HERD_LOG("Trained the transitions and priors on %.0f frames", frames);
    herd_ctx_free(cx);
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
        make_acoustic_model(p, net);
}
