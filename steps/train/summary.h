/* What Kaldi's drivers report at the end of a run. */
#ifndef HERD_STEPS_TRAIN_SUMMARY_H
#define HERD_STEPS_TRAIN_SUMMARY_H

#include "steps/config/options.h"

/* Writes accuracy.report, prints Kaldi's line about the folder, and sends the mail. */
void herd_write_summary(herd_ctx *cx, const herd_train_options *opt);

#endif
