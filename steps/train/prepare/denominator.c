/* The chain denominator graph, which Kaldi's programs make from the tree and its alignments. */
#include "steps/train/prepare/preparation.h"

void herd_make_phone_lm(const herd_preparation *p) {
    herd_shell(p->cx, "%t %s ali-to-phones %s %s ark:- \\| chain-est-phone-lm %t ark:- %s",
               p->opt->cmd, LOG_OF("make_phone_lm"), JOB_WORD(IN_ALI_DIR("final.mdl")),
               JOB_WORD(herd_alignments_rspecifier(p)), p->opt->lm_opts,
               JOB_WORD(IN_DIR("phone_lm.fst")));
}

void herd_make_denominator(const herd_preparation *p) {
    const char *transitions = JOB_WORD(IN_DIR("0.trans_mdl"));
    herd_copy_into_run(p, p->ali_dir, "tree");
    if (p->opt->flat_start) /* With no alignments, the recipe has estimated it from the text. */
        herd_shell(p->cx, "cp -f -- %s %s", IN_ALI_DIR("phone_lm.fst"), IN_DIR("phone_lm.fst"));
    herd_shell(p->cx, "%t %s copy-transition-model %s %s '&&' chain-make-den-fst %s %s %s %s %s",
               p->opt->cmd, LOG_OF("make_den_fst"), JOB_WORD(IN_ALI_DIR("final.mdl")), transitions,
               JOB_WORD(IN_DIR("tree")), transitions, JOB_WORD(IN_DIR("phone_lm.fst")),
               JOB_WORD(IN_DIR("den.fst")), JOB_WORD(IN_DIR("normalization.fst")));
}
