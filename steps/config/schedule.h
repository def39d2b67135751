/* What each iteration and job of a run does. It depends on the options alone, never on the workers.
 * Iterations count from 0, and jobs and archives from 1.
 *
 * Call herd_egs_dir_inspect, then herd_schedule_new, and then the rest in any order. */
#ifndef HERD_STEPS_CONFIG_SCHEDULE_H
#define HERD_STEPS_CONFIG_SCHEDULE_H

#include "egs/filter.h"
#include "steps/config/options.h"

typedef struct {
    int jobs;
    int64_t done; /* The jobs of all earlier iterations. */
    double rate;  /* The effective learning rate times the jobs. */
    /* The jobs' own rate, and how their mean change is applied. Without --outer-momentum these are
     * `rate`, 0 and 1. With it, job_rate * step / (1 - momentum) is `rate`. */
    double job_rate, momentum, step;
} herd_iteration;

typedef struct {
    const herd_train_options *options;
    HERD_LIST(herd_iteration) iterations;
    int views;            /* The jobs that an archive makes in an epoch. */
    int most_jobs;        /* Of any iteration. */
    int64_t planned;      /* The run's length in jobs, for the rate and dropout schedules. */
    herd_ints to_combine; /* Iterations whose models are combined, newest first. */
} herd_schedule;

herd_schedule herd_schedule_new(herd_ctx *cx, const herd_train_options *options);

/* The least time, counted in jobs, in which equal workers can do the iterations before `end`. */
double herd_schedule_rounds(const herd_schedule *s, int first, int end, int workers);

/* Whether an iteration's model is wanted after it has served as a checkpoint. */
bool herd_schedule_keeps_model(const herd_schedule *s, int iteration);

int herd_job_archive(const herd_schedule *s, int iteration, int job);
/* The last filter of a job's minibatches, made in cx. */
herd_filter *herd_job_egs(herd_ctx *cx, const herd_schedule *s, int iteration, int job);
herd_job_settings herd_job_settings_at(herd_ctx *cx, const herd_schedule *s, int iteration);
/* The same with the limits on derivative times, which are needed only to make a trainer. */
herd_job_settings herd_job_settings_for(herd_ctx *cx, const herd_schedule *s, int iteration,
                                        const herd_nnet *net);
/* Gives the network the iteration's learning rates and dropout proportions. */
void herd_schedule_tune(const herd_schedule *s, int iteration, herd_nnet *net);
/* The factor by which the model is scaled before the iteration. It depends on whether the net's
 * statistics show saturation; a NULL net counts as not saturated. */
double herd_schedule_shrink(const herd_schedule *s, int iteration, const herd_nnet *net);

/* Prints a row for each job on standard output. */
void herd_schedule_print(herd_ctx *parent, const herd_schedule *s);

#endif
