/* A worker of `herd train`: it holds the model on one device, and does as the driver says. */
#ifndef HERD_STEPS_TRAIN_WORKER_H
#define HERD_STEPS_TRAIN_WORKER_H

#include "distributed/member.h"
#include "steps/config/schedule.h"

/* Opens a device and carries out the orders of protocol.h. It returns only after a failure;
 * otherwise the process ends with its group. */
void herd_work(herd_ctx *cx, const herd_schedule *schedule, herd_rank_info rank_info);

#endif
