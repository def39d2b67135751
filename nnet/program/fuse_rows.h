/* Patterns of program/fuse.c around the ops that work on whole rows. Each looks at the op at `at`.
 */
#ifndef HERD_PROGRAM_FUSE_ROWS_H
#define HERD_PROGRAM_FUSE_ROWS_H

#include "program/dataflow.h"

/* normalize, then a splice of its rows. The normalize stays if anything else reads it. */
void herd_fuse_normalize_and_splice(herd_dataflow *dataflow, int at);
/* log_softmax, its score, and its backward pass. */
void herd_fuse_cross_entropy(herd_dataflow *dataflow, int at);

#endif
