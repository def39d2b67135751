/* The LDA transform of the network's input, estimated on the first archives. */
#include <stdatomic.h>
#include <stdio.h>

#include "base/log.h"
#include "corpus/source.h"
#include "infer/lda_stats.h"
#include "io/matrix.h"
#include "os/file.h"
#include "os/thread_pool.h"
#include "steps/config/egs_dir.h"
#include "steps/train/prepare/preparation.h"
#include "train/device_options.h"

/* Each thread holds an archive's utterances in memory. */
enum { MOST_THREADS = 8, QUIET_SECONDS = 10 };

typedef struct {
    const herd_train_options *opt;
    const char *folder;  /* For the statistics. */
    herd_ctx **outcomes; /* One for each archive. */
    int count;
    atomic_int done;
    double began;
} accumulation;

/* Merging would lose the alignments in chain examples. */
static void accumulate_archive(void *arg, int i) {
    accumulation *a = arg;
    herd_ctx *cx = herd_ctx_new(a->outcomes[i]);
    herd_filter *egs =
        herd_corpus_egs(cx, a->opt->corpus, (herd_corpus_selection){.archive = i + 1});
    if (egs->kind == HERD_FRAME_EGS) {
        egs = herd_merge_filter(cx, egs, &(herd_merge_options){.sizes = "32,1"});
        egs->report = NULL;
    }
    herd_lda_settings settings = {herd_format(cx, "%s/init.raw", a->opt->dir),
                                  (float)a->opt->lda_prune, i};
    herd_nnet *net = herd_nnet_load(cx, settings.model);
    herd_lda_stats stats = herd_lda_accumulate(cx, herd_cpu_open(cx), net, egs, settings);
    herd_out *out = herd_out_open(cx, herd_format(cx, "%s/%d.lda_stats", a->folder, i + 1), true);
    if (!herd_error(cx))
        herd_write_lda_stats(out, &stats);
    herd_out_close(out);
    herd_ctx_free(cx);
    int done = ++a->done;
    if (done < a->count && herd_now() - a->began > QUIET_SECONDS)
        printf("Gathered the LDA statistics of %d of %d archives\n", done, a->count);
}

/* This PC has just read the corpus, and the others may still be fetching it. */
static void accumulate_here(const herd_preparation *p, int count, const char *folder) {
    accumulation a = {.opt = p->opt,
                      .folder = folder,
                      .outcomes = HERD_NEW(p->cx, herd_ctx *, count),
                      .count = count,
                      .began = herd_now()};
    for (int i = 0; i < count; i++)
        a.outcomes[i] = herd_ctx_apart(p->cx);
    if (!herd_error(p->cx))
        herd_parallel_for(HERD_MIN(herd_cpu_count(), MOST_THREADS), accumulate_archive, &a, count);
    for (int i = 0; i < count; i++)
        if (herd_error(a.outcomes[i]))
            herd_fail(p->cx, "%s", herd_error(a.outcomes[i]));
}

static void accumulate_by_jobs(const herd_preparation *p, int count) {
    herd_ctx *cx = p->cx;
    const herd_train_options *opt = p->opt;
    herd_shell(cx, "%t JOB=1:%d %s %s %t-acc-lda-stats --rand-prune=%t %s %s %s", opt->cmd, count,
               LOG_OF("get_lda_stats.JOB"), JOB_WORD(p->herd), herd_program_prefix(opt),
               herd_format(cx, "%g", opt->lda_prune), JOB_WORD(IN_DIR("init.raw")),
               JOB_WORD(herd_archive_egs(cx, opt, "JOB", herd_copy_defaults())->name),
               JOB_WORD(IN_DIR("JOB.lda_stats")));
}

void herd_estimate_lda(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    const herd_train_options *opt = p->opt;
    int count = HERD_MIN(opt->archives, opt->lda_jobs);
    herd_shell(cx, "%t %s %s nnet3-init --srand=-2 %s %s", opt->cmd, LOG_OF("nnet_init"),
               JOB_WORD(p->herd), JOB_WORD(p->init_config), JOB_WORD(IN_DIR("init.raw")));
    herd_ctx *scratch = herd_ctx_new(cx);
    const char *folder = opt->corpus ? herd_temporary_folder(scratch) : opt->dir;
    if (opt->corpus)
        accumulate_here(p, count, folder);
    else
        accumulate_by_jobs(p, count);
    herd_strings files = {0};
    for (int i = 1; i <= count; i++)
        *HERD_PUSH(cx, files) = herd_format(cx, "%s/%d.lda_stats", folder, i);
    herd_mat transform = herd_lda_transform(cx, files);
    herd_out *out = herd_out_open(cx, IN_DIR("lda.mat"), true);
    herd_write_mat(out, transform);
    herd_out_close(out);
    HERD_EACH (file, files)
        herd_remove_file(*file);
    herd_ctx_free(scratch);
    if (!opt->standalone)
        herd_symlink(cx, "../lda.mat", IN_DIR("configs/lda.mat"));
}
