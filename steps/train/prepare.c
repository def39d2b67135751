#include "steps/train/prepare.h"

#include <stdio.h>

#include "os/job_log.h"
#include "steps/train/prepare/preparation.h"

/* Writes what Kaldi's decoding and alignment scripts look for beside the model. */
static void describe_folder(const herd_preparation *p) {
    herd_copy_into_run(p, p->ali_dir, "phones.txt");
    herd_put_file(p->cx, IN_DIR("num_jobs"), herd_format(p->cx, "%d\n", p->ali_parts));
    if (p->opt->driver == HERD_CHAIN)
        herd_put_file(p->cx, IN_DIR("frame_subsampling_factor"),
                      herd_format(p->cx, "%d\n", p->opt->subsampling));
    else
        herd_copy_into_run(p, p->ali_dir, "tree");
}

static void run_stage(const herd_preparation *p, herd_state *state, int number, const char *doing,
                      void (*work)(const herd_preparation *)) {
    if (state->next > number || herd_error(p->cx))
        return;
    printf("%s\n", doing);
    work(p);
    herd_state_advance(state, number + 1);
}

static void run_stages(herd_ctx *cx, herd_train_options *opt, herd_state *state, const char *herd) {
    const herd_preparation made = herd_preparation_new(cx, opt, herd), *p = &made;
    int examples = herd_egs_stage(opt);
    bool making = opt->own_egs && state->next <= examples;
    if (making)
        herd_check_data(p);
    bool direct = making && !herd_error(cx) && herd_choose_direct_mode(p);
    if (state->next < 0) /* From here on, the folder's files are no longer an earlier run's. */
        herd_state_advance(state, state->next);
    if (*p->ali_dir)
        describe_folder(p);
    herd_put_file(cx, IN_DIR("srand"), herd_format(cx, "%d\n", opt->seed));

    if (opt->driver == HERD_CHAIN && *p->ali_dir) {
        if (!opt->flat_start)
            run_stage(p, state, HERD_STAGE_PHONE_LM, "Estimating the phone language model",
                      herd_make_phone_lm);
        run_stage(p, state, HERD_STAGE_DENOMINATOR, "Making the denominator graph",
                  herd_make_denominator);
    }
    if (direct)
        run_stage(p, state, examples, "Reading the corpus", herd_make_corpus);
    else if (making)
        run_stage(p, state, examples, "Making examples", herd_make_archives);
    if (!herd_error(cx))
        herd_adopt_archives(p);
    herd_check_egs_mode(p, making);
    herd_state_identify_products(state);
    if (p->init_config)
        run_stage(p, state, examples + 1, "Estimating the LDA transform", herd_estimate_lda);
    if (state->next <= HERD_STAGE_PDF_COUNTS && herd_needs_pdf_counts(p))
        run_stage(p, state, HERD_STAGE_PDF_COUNTS, "Counting the pdfs", herd_count_pdfs);
    run_stage(p, state, HERD_STAGE_FIRST_MODEL, "Making the first model", herd_make_first_model);
}

/* log/prepare.log times the stages for herd report, since some of them are no jobs. Trouble with
 * that log is no failure of the run. */
void herd_prepare(herd_ctx *cx, herd_train_options *opt, herd_state *state, const char *herd) {
    herd_job_log log = {.fd = -1};
    if (state->next <= HERD_STAGE_FIRST_MODEL && !herd_error(cx))
        log = herd_job_log_open(herd_ctx_apart(cx), herd_format(cx, "%s/log/prepare.log", opt->dir),
                                "herd train: the stages before the first iteration");
    run_stages(cx, opt, state, herd);
    if (log.fd >= 0)
        herd_job_log_close(&log, 1, herd_error(cx) != NULL);
}
