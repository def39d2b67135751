/* Assigning jobs to workers by their speed, and by where each archive is cached. */
#ifndef HERD_STEPS_TRAIN_ASSIGN_H
#define HERD_STEPS_TRAIN_ASSIGN_H

#include "base/ctx.h"

#define HERD_LINK_SPEED 100e6 /* Bytes a second, as on 1 Gb Ethernet. */

/* The archives that are on one PC's disk. */
typedef struct {
    bool *holds; /* By the archive's number. */
    int held;
    bool listed; /* A worker there has said what earlier runs left. */
} herd_host_cache;

typedef struct {
    herd_host_cache *host_cache;
    double seconds; /* The time of one job. */
} herd_worker_speed;

void herd_host_cache_add(herd_host_cache *host_cache, int archive);

/* Returns a worker for each job, and adds the job's archive to that worker's host cache. A job
 * waits for a worker that has its archive unless that would delay the end by more than `fetch`
 * seconds. */
int *herd_assign_jobs(herd_ctx *cx, const herd_worker_speed *speeds, int workers,
                      const int *archives, int jobs, double fetch);

/* When the last of so many jobs could end, if archives did not matter. */
double herd_whole_jobs_end(herd_ctx *cx, const herd_worker_speed *speeds, int workers, int jobs);

#endif
