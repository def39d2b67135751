/* The part of a worker that runs training jobs: whole ones, the beginning of one that it hands over
 * to another worker, and the rest of one that it is handed.
 *
 * Call herd_job_runner_new in every member of a group. Then for each iteration call
 * herd_job_runner_train, and herd_job_runner_result for the jobs to average. */
#ifndef HERD_STEPS_TRAIN_JOB_RUNNER_H
#define HERD_STEPS_TRAIN_JOB_RUNNER_H

#include "distributed/member.h"
#include "model/device/snapshot.h"
#include "steps/config/schedule.h"
#include "train/engine.h"

typedef struct herd_job_runner herd_job_runner;

/* Uploads net, which must outlive the result. NULL on failure. */
herd_job_runner *herd_job_runner_new(herd_ctx *cx, const herd_schedule *schedule,
                                     herd_rank_info rank_info, herd_dev *dev, herd_nnet *net);
/* Each of these two is another one after a job has diverged. */
herd_engine *herd_job_runner_engine(const herd_job_runner *r);
herd_device_net *herd_job_runner_device_net(const herd_job_runner *r);
/* Adds the fields `reach` and `state-bytes` to a `ready` answer. */
void herd_job_runner_describe(const herd_job_runner *r, herd_msg *ready);

/* Carries out a `train` order, and answers it. Each job starts from `shrink` times `start`. */
void herd_job_runner_train(herd_job_runner *r, const herd_msg *order, const herd_snapshot *start,
                           double shrink);
/* The model of one of that order's jobs, or NULL unless the job ended here. */
const herd_snapshot *herd_job_runner_result(const herd_job_runner *r, int job);
/* Waits until the jobs' logs are written. */
void herd_job_runner_drain(const herd_job_runner *r);

#endif
