/* Training jobs, for any objective. One trainer can run many jobs, and keeps its plans between
 * them; nothing else carries over but the model on the device.
 *
 * Call order: herd_trainer_new, then herd_trainer_run for each job. A caller that works between
 * steps uses herd_trainer_begin, herd_trainer_next and herd_trainer_step for each minibatch, and
 * herd_trainer_end. */
#ifndef HERD_TRAIN_TRAINER_H
#define HERD_TRAIN_TRAINER_H

#include "base/options.h"
#include "train/engine.h"

typedef struct {
    /* Fixed for the life of a trainer. */
    int min_deriv_time, max_deriv_time, max_deriv_time_relative;
    bool store_stats;
    herd_run_mode mode;
    bool unfused;
    /* These may differ between jobs, though momentum and accumulation cannot be turned on or off.
     */
    float momentum, max_param_change, l2_factor, batchnorm_stats_scale, backstitch_scale;
    int accumulate, backstitch_interval, print_interval, seed;
    bool zero_stats;
    herd_forced_draw forced_draw;
    bool may_diverge; /* Values that are not finite end the job, but are no failure. */
} herd_train_settings;

/* Kaldi's defaults, and the rows for its flags. */
herd_train_settings herd_train_defaults(void);
herd_opt herd_trainer_flags(herd_ctx *cx, herd_train_settings *settings);

typedef struct herd_trainer herd_trainer;

herd_trainer *herd_trainer_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                               herd_objective *objective, const herd_train_settings *settings);
/* The engine's device net holds the model: download it to see the result, or upload it to start
 * from another model. */
herd_engine *herd_trainer_engine(const herd_trainer *t);

/* What a job did. Valid until the next job begins. */
typedef struct {
    herd_scores scores;
    int64_t minibatches;
    double frames;                  /* The supervised frames of the first output. */
    double startup, input, compute; /* Seconds. */
    /* Why training diverged, or NULL. A trainer that has diverged is unfit for further jobs. */
    const char *divergence;
} herd_job_result;

/* A whole job: begin, a step for each minibatch of the loader, and end. `started` is the herd_now
 * at which its start-up began. */
herd_job_result herd_trainer_run(herd_trainer *t, const herd_train_settings *settings,
                                 herd_loader *loader, double started);

void herd_trainer_begin(herd_trainer *t, const herd_train_settings *settings, double started);
/* herd_loader_next, timed as waiting for input. */
const herd_batch *herd_trainer_next(herd_trainer *t, herd_loader *loader);
/* `batch` is the one that herd_trainer_next gave last. */
void herd_trainer_step(herd_trainer *t, const herd_batch *batch);
/* Waits until the model on the device has learnt from every minibatch so far. */
void herd_trainer_flush(herd_trainer *t);
/* Waits for the steps, and gives the job's totals so far. Another worker's may be added to them. */
herd_scores *herd_trainer_totals(herd_trainer *t);
/* Waits for the steps, and logs the totals. */
herd_job_result herd_trainer_end(herd_trainer *t);

/* Between two steps, in place of herd_trainer_end: waits for the steps, and adds all of the job's
 * state to an image. Returns what the job has done so far. */
herd_job_result herd_trainer_save(herd_trainer *t, herd_state_image *image);
/* After herd_trainer_begin with the same settings: takes that job over, for the minibatches that
 * follow. Returns what it had done. */
herd_job_result herd_trainer_restore(herd_trainer *t, herd_state_image *image);
/* The size of such an image, but for the totals of the log. */
size_t herd_trainer_state_size(const herd_trainer *t);

/* The last line of a training log. */
void herd_log_job_speed(const herd_job_result *job);

#endif
