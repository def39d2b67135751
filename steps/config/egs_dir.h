/* A folder of examples, as Kaldi's get_egs.sh scripts leave it or, in direct mode, with a corpus in
 * place of the examples. Call herd_egs_dir_inspect first. The other functions make filters in the
 * context that they are given, and open nothing. */
#ifndef HERD_STEPS_CONFIG_EGS_DIR_H
#define HERD_STEPS_CONFIG_EGS_DIR_H

#include "egs/filter.h"
#include "steps/config/options.h"

/* Counts the archives and sees whether they are multitask ones. Without a driver it also takes the
 * number of frames from the first example. */
void herd_egs_dir_inspect(herd_ctx *cx, herd_train_options *opt);

/* The part of that which a worker needs: it loads the corpus, if the folder has one. */
void herd_egs_dir_load_corpus(herd_ctx *cx, herd_train_options *opt);

/* The file of an archive, given its number. */
const char *herd_archive_path(herd_ctx *cx, const herd_train_options *opt, const char *number);
/* A stored archive's examples, changed as `copy` says, with any multitask outputs and weights. */
herd_filter *herd_archive_egs(herd_ctx *cx, const herd_train_options *opt, const char *number,
                              herd_copy_options copy);
/* The set valid_diagnostic, train_diagnostic or combine, in minibatches of up to `largest`. Part of
 * the first archive stands in for either of the last two if it is missing. */
herd_filter *herd_diagnostic_egs(herd_ctx *cx, const herd_train_options *opt, const char *name,
                                 int largest);
/* The archive that a job for the priors reads, and that job's minibatches. Jobs count from 1. */
int herd_prior_archive(const herd_train_options *opt, int job);
herd_filter *herd_prior_egs(herd_ctx *cx, const herd_train_options *opt, int job);

#endif
