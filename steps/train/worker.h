/* A worker of `herd train`: it holds the model on one device, and does as the driver says. */
#ifndef HERD_STEPS_TRAIN_WORKER_H
#define HERD_STEPS_TRAIN_WORKER_H

#include "distributed/member.h"
#include "steps/config/schedule.h"

/* Returns only after a failure. `meeting` is the path of that file, beside which the files of
 * averages go. */
void herd_work(herd_ctx *cx, const herd_schedule *schedule, herd_member *member,
               const char *rendezvous);

#endif
