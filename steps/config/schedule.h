/* What each iteration and job of a run does. It depends on the recipe alone, never on the workers.
 * Iterations count from 0, and jobs and archives from 1. */
#ifndef HERD_STEPS_CONFIG_SCHEDULE_H
#define HERD_STEPS_CONFIG_SCHEDULE_H

#include "steps/config/options.h"

typedef struct {
    int jobs;
    int64_t done; /* Jobs before it. */
    double rate;
} herd_iteration;

typedef struct {
    const herd_train_options *options;
    HERD_LIST(herd_iteration) iterations;
    int views;            /* Of each archive. */
    int64_t planned;      /* Jobs, by which the rate and dropout go. */
    herd_ints to_combine; /* Iterations whose models are combined, newest first. */
} herd_schedule;

/* The recipe's archives must be known. */
herd_schedule herd_schedule_new(herd_ctx *cx, const herd_train_options *options);

int herd_job_archive(const herd_schedule *s, int iteration, int job);
/* The rspecifier of a job's minibatches. */
const char *herd_job_egs(herd_ctx *cx, const herd_schedule *s, int iteration, int job);
herd_job_settings herd_job_settings_at(herd_ctx *cx, const herd_schedule *s, int iteration);
/* The same with the limits on derivative times, which only the making of a trainer needs. */
herd_job_settings herd_job_settings_for(herd_ctx *cx, const herd_schedule *s, int iteration,
                                        const herd_nnet *net);
/* Gives the network the iteration's learning rates and dropout proportions. */
void herd_schedule_tune(const herd_schedule *s, int iteration, herd_nnet *net);
/* What the model is scaled by before the iteration, given its statistics. Without a net, it is
 * taken not to be saturated. */
double herd_schedule_shrink(const herd_schedule *s, int iteration, const herd_nnet *net);

/* A row for each job, on standard output. */
void herd_schedule_print(herd_ctx *parent, const herd_schedule *s);

#endif
