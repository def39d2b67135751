/* The paths of a run on their way through shells: those of --cmd, and those of Kaldi's scripts. */
#ifndef HERD_STEPS_CONFIG_SHELL_PATHS_H
#define HERD_STEPS_CONFIG_SHELL_PATHS_H

#include "steps/config/options.h"

/* What to give --cmd so that its job gets `word` as one argument, unchanged. Every runner joins its
 * arguments into shell text, and puts quotes only around those that have white space. */
const char *herd_job_word(herd_ctx *cx, const char *word);

/* Fails, naming the flag, if a path has a character that a script or runner of this run would
 * leave to a shell. */
void herd_check_paths(herd_ctx *cx, const herd_train_options *opt);

#endif
