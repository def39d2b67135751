/* Wrap-around scheduling (McNaughton, 1959): the jobs fill one worker after another up to a common
 * end. A job that does not fit is split. The next worker runs its beginning before anything else,
 * and hands it over to this one, which runs the rest after everything else. So a worker sends at
 * most one job and receives at most one, and the time between the two parts hides the transfer. */
#ifndef HERD_STEPS_TRAIN_WRAP_AROUND_H
#define HERD_STEPS_TRAIN_WRAP_AROUND_H

#include "steps/train/assign.h"

/* Where one job runs. */
typedef struct {
    int first, last; /* The workers that begin and finish it. They are equal unless it moves. */
    double share;    /* Of the job, that the first worker does. */
} herd_job_route;

/* Seconds. */
typedef struct {
    double pause;           /* That each of the two workers loses. */
    double inside, between; /* For the transfer inside a PC and between two; INFINITY forbids it. */
    double fetch;           /* For an archive that a PC lacks, as for herd_assign_jobs. */
    double missing;         /* The chance that a second PC lacks a job's archive. */
} herd_hand_over_costs;

/* The costs for a job whose state has this size, without those of its archive. */
herd_hand_over_costs herd_estimate_hand_over(double bytes, double link_speed);

/* Returns a route for each job, and adds its archive to its workers' host caches. Jobs move only if
 * that ends the iteration clearly sooner than herd_assign_jobs would. */
herd_job_route *herd_route_jobs(herd_ctx *cx, const herd_worker_speed *speeds, int workers,
                                const int *archives, int jobs, herd_hand_over_costs costs);
/* The seconds until the last of these jobs ends. */
double herd_routes_end(herd_ctx *parent, const herd_worker_speed *speeds, int workers,
                       const herd_job_route *routes, int jobs, herd_hand_over_costs costs);

#endif
