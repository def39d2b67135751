/* One job of the making of chain supervision. Kaldi's programs turn lattices or training graphs
 * into examples with blank features, in one pipe, and this job keeps their supervision. */
#ifndef HERD_STEPS_TRAIN_SUPERVISION_JOB_H
#define HERD_STEPS_TRAIN_SUPERVISION_JOB_H

#include "corpus/options.h"

typedef struct {
    herd_corpus_options options; /* .labels is the store. */
    const char *chain_dir;       /* It has tree, 0.trans_mdl and normalization.fst. */
    const char *source_dir;      /* It has lat.PART.gz and final.mdl, or fst.PART.scp. */
    int part;
    const char *last_key; /* Utterances that sort after it are left out. May be NULL. */
} herd_supervision_job;

/* Fails if a job would for its options, so that none need be started. */
void herd_check_supervision_options(herd_ctx *cx, const herd_corpus_options *options);
/* Does nothing if the store has the part already. True if the part reaches .last_key. */
bool herd_run_supervision_job(herd_ctx *cx, const herd_supervision_job *job);

#endif
