/* What can be known of a run before anything is prepared, for --dry-run and herd doctor. Nothing
 * here writes in the run's folder. */
#ifndef HERD_STEPS_TRAIN_PREVIEW_H
#define HERD_STEPS_TRAIN_PREVIEW_H

#include "steps/config/options.h"

/* As herd_egs_dir_inspect if the examples exist, and then it returns true. Otherwise it counts the
 * archives from the data folder. */
bool herd_preview_archives(herd_ctx *cx, herd_train_options *opt);
/* For a run whose examples do not exist: gives it a corpus of about one archive's utterances, from
 * which herd_job_egs cuts any job. */
void herd_preview_examples(herd_ctx *cx, herd_train_options *opt);
/* The run's first model, or else a new network of its shape. */
herd_nnet *herd_preview_network(herd_ctx *cx, herd_train_options *opt);

#endif
