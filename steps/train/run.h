/* A whole run of `herd train`: preparation, training, the summary and the clean-up, in that order
 * and from wherever DIR/herd.run says that it has got to. */
#ifndef HERD_STEPS_TRAIN_RUN_H
#define HERD_STEPS_TRAIN_RUN_H

#include "base/ctx.h"

/* `words` follow `herd train` on the command line, and `herd` is this program's file. */
void herd_train_run(herd_ctx *cx, char **words, const char *herd);

#endif
