/* A folder of examples, as Kaldi's get_egs.sh scripts leave it. */
#ifndef HERD_STEPS_CONFIG_EGS_DIR_H
#define HERD_STEPS_CONFIG_EGS_DIR_H

#include "steps/config/options.h"

/* Counts the archives and sees whether they are multitask ones. Without a driver it also takes the
 * number of frames from the first example. */
void herd_egs_dir_inspect(herd_ctx *cx, herd_train_options *opt);

/* The file of an archive, given its number. */
const char *herd_archive_path(herd_ctx *cx, const herd_train_options *opt, const char *number);
/* A command that copies its examples to standard output. */
const char *herd_read_archive(herd_ctx *cx, const herd_train_options *opt, const char *number,
                              const char *options);
/* The rspecifier of valid_diagnostic, train_diagnostic or combine, in minibatches up to a size.
 * Part of the first archive stands in for either of the last two. */
const char *herd_small_set(herd_ctx *cx, const herd_train_options *opt, const char *name,
                           int largest);

#endif
