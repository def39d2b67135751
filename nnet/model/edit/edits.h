/* Changes to a trained network. Failures go to net->cx. */
#ifndef HERD_MODEL_EDIT_EDITS_H
#define HERD_MODEL_EDIT_EDITS_H

#include "model/config_line.h"
#include "model/nnet.h"

/* Applies edit directives, separated by line breaks or `;`. `source` names them in messages. */
void herd_nnet_edit(herd_nnet *net, const char *directives, const char *source);
/* Turns on every test mode, and merges each affine component with an affine one before it or a
 * fixed scale after it, where that saves work. */
void herd_nnet_prepare_for_test(herd_nnet *net);

/* Whether the name fits the pattern, in which `*` stands for any characters. */
bool herd_name_matches(const char *name, const char *pattern);

/* The directives apply-svd and reduce-rank. */
void herd_edit_apply_svd(herd_nnet *net, herd_line *line);
void herd_edit_reduce_rank(herd_nnet *net, herd_line *line);

#endif
