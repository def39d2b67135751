/* The driver's plan of which worker runs what in an iteration, from the speeds measured so far.
 *
 * Call herd_job_planner_new once. For each iteration call herd_plan_jobs, herd_put_parts for each
 * worker's order, and herd_job_planner_note for each answer. */
#ifndef HERD_STEPS_TRAIN_JOB_PLAN_H
#define HERD_STEPS_TRAIN_JOB_PLAN_H

#include "steps/config/schedule.h"
#include "steps/train/worker_pool.h"
#include "steps/train/wrap_around.h"

typedef struct {
    const herd_schedule *schedule;
    const herd_workers *group;
    double archive_bytes;
    double job_frames, job_minibatches; /* Of the latest whole job. */
    double link_speed;                  /* Bytes a second, as measured by hand-overs between PCs. */
} herd_job_planner;

typedef struct {
    herd_job_route *v; /* For each job. Its workers are ranks. */
    int n;
    double job_minibatches;
} herd_job_plan;

herd_job_planner herd_job_planner_new(herd_ctx *cx, const herd_schedule *schedule,
                                      const herd_workers *group);
/* The plan is empty after the last iteration. */
herd_job_plan herd_plan_jobs(herd_ctx *cx, const herd_job_planner *p, int iteration);
/* Gives the rank for each of some jobs that cannot move, and that read their archives once. */
int *herd_plan_whole_jobs(herd_ctx *cx, const herd_job_planner *p, herd_ints archives);

/* Adds a rank's parts of the plan to a `train` order, in the order in which it is to run them.
 * Returns how many there are. The fields' names begin with `prefix`. */
int herd_put_parts(herd_msg *order, const char *prefix, herd_job_plan plan, int rank);
/* Learns from a `trained` answer. */
void herd_job_planner_note(herd_job_planner *p, int iteration, herd_job_plan plan, int rank,
                           const herd_msg *trained);

#endif
