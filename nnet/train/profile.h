/* Where a step's time goes, beside the least that this device could take. */
#ifndef HERD_TRAIN_PROFILE_H
#define HERD_TRAIN_PROFILE_H

#include "program/executor.h"

/* Logs the totals, and tables by op, by layer and by shape of product. The floor of an op is its
 * arithmetic at the speed of a large matrix product, or its memory traffic at the speed of a large
 * copy, whichever is longer. */
void herd_log_profile(herd_ctx *parent, herd_dev *dev, herd_step_cost step);

#endif
