/* The end of a training step: l2, both max-changes, the update itself, momentum, the decay of
 * running statistics, and constraints. The step's herd_control supplies the numbers. */
#ifndef HERD_TRAIN_UPDATE_H
#define HERD_TRAIN_UPDATE_H

#include "plan/plan.h"

/* Returns the outbox row that herd_result calls `limits`. */
herd_view herd_emit_update(herd_program *p, const herd_device_net *device_net,
                           const herd_plan *plan, bool momentum);

#endif
