/* The LDA transform of the network's input, estimated on the first archives. */
#include <unistd.h>

#include "infer/lda_stats.h"
#include "io/matrix.h"
#include "os/file.h"
#include "steps/config/egs_dir.h"
#include "steps/train/prepare/preparation.h"

void herd_estimate_lda(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    const herd_train_options *opt = p->opt;
    int count = HERD_MIN(opt->archives, opt->lda_jobs);
    herd_shell(cx, "%t %s %s nnet3-init --srand=-2 %s %s", opt->cmd, LOG_OF("nnet_init"),
               JOB_WORD(p->herd), JOB_WORD(p->init_config), JOB_WORD(IN_DIR("init.raw")));
    herd_shell(cx, "%t JOB=1:%d %s %s %t-acc-lda-stats --rand-prune=%t %s %s %s", opt->cmd, count,
               LOG_OF("get_lda_stats.JOB"), JOB_WORD(p->herd), herd_program_prefix(opt),
               herd_format(cx, "%g", opt->lda_prune), JOB_WORD(IN_DIR("init.raw")),
               JOB_WORD(herd_archive_egs(cx, opt, "JOB", herd_copy_defaults())->name),
               JOB_WORD(IN_DIR("JOB.lda_stats")));
    herd_strings files = {0};
    for (int i = 1; i <= count; i++)
        *HERD_PUSH(cx, files) = herd_format(cx, "%s/%d.lda_stats", opt->dir, i);
    herd_mat transform = herd_lda_transform(cx, files);
    herd_out *out = herd_out_open(cx, IN_DIR("lda.mat"), true);
    herd_write_mat(out, transform);
    herd_out_close(out);
    HERD_EACH (file, files)
        herd_remove_file(*file);
    if (!opt->standalone)
        herd_symlink(cx, "../lda.mat", IN_DIR("configs/lda.mat"));
}
