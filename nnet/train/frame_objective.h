/* The objective of frame-level egs: linear or quadratic, as each output node says. */
#ifndef HERD_TRAIN_FRAME_OBJECTIVE_H
#define HERD_TRAIN_FRAME_OBJECTIVE_H

#include "train/objective.h"

/* With `per_class`, its report gives the accuracy of each class of each output. */
herd_objective *herd_frame_objective(herd_ctx *cx, bool per_class);

#endif
