/* What the programs that train, and those that score, share whatever their objective.
 *
 * Call order: herd_training_options, herd_parse_args, then herd_training_run. Scoring has the same
 * order, with herd_scoring_options and herd_scoring_run. */
#ifndef HERD_TOOLS_TRAINING_H
#define HERD_TOOLS_TRAINING_H

#include "train/device_options.h"
#include "train/trainer.h"

/* Makes a program's objective once its device is open. */
typedef struct {
    herd_objective *(*make)(herd_ctx *cx, herd_dev *dev, const herd_nnet *net, void *arg);
    void *arg;
} herd_objective_maker;

typedef struct {
    herd_device_options device_options;
    herd_train_settings settings;
    bool binary, profile, fuse;
    int gpus, average_period;
    const char *averaging;
    bool share_gpus;
    const char *model, *egs, *trained;
    double started;
} herd_training;

/* Sets the defaults, and returns the options. The caller adds rows for the three files. */
herd_opt herd_training_options(herd_ctx *cx, herd_training *training);
void herd_training_run(herd_ctx *cx, herd_training *training, herd_objective_maker maker);

/* herd_training_start makes a job's trainer, or returns NULL on failure. herd_training_finish saves
 * the trainer's model. */
herd_trainer *herd_training_start(herd_ctx *cx, herd_training *training, herd_dev *dev,
                                  herd_nnet *net, herd_objective_maker maker);
void herd_training_finish(herd_ctx *cx, const herd_training *training, herd_trainer *trainer,
                          const herd_job_result *job);

enum { HERD_MAX_GPUS = 256 };

/* herd_training_workers returns how many workers the options, or else the runner's grant, ask for.
 * herd_training_run_data_parallel runs a job on more than one. */
int herd_training_workers(herd_ctx *cx, const herd_training *training);
void herd_training_run_data_parallel(herd_ctx *cx, herd_training *training,
                                     herd_objective_maker maker, int workers);

typedef struct {
    herd_device_options device_options;
    bool batchnorm_test_mode, dropout_test_mode;
    const char *model, *egs;
    herd_nnet *net; /* Set by herd_scoring_run, as is the objective. */
    herd_objective *objective;
} herd_scoring;

herd_opt herd_scoring_options(herd_ctx *cx, herd_scoring *scoring);
/* Empty on failure. */
herd_scores herd_scoring_run(herd_ctx *cx, herd_scoring *scoring, herd_objective_maker maker);

#endif
