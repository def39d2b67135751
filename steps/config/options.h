/* The settings of a whole training run: the flags of Kaldi's six drivers, and Herd's own. */
#ifndef HERD_STEPS_CONFIG_OPTIONS_H
#define HERD_STEPS_CONFIG_OPTIONS_H

#include "model/nnet_io.h"
#include "train/chain/objective.h"
#include "train/device_options.h"
#include "train/trainer.h"

/* Bits, so that a flag can name the drivers that have it. */
typedef enum {
    HERD_DNN = 1 << 0,
    HERD_RNN = 1 << 1,
    HERD_RAW_DNN = 1 << 2,
    HERD_RAW_RNN = 1 << 3,
    HERD_CHAIN = 1 << 4,
} herd_driver_type;

enum { HERD_MAX_WORKERS = 256, HERD_MAX_TRAINING_JOBS = 4096, HERD_MAX_ITERATIONS = 1000000 };
#define HERD_NO_MARGIN INT32_MIN

/* A text that is not given is "". */
typedef struct {
    herd_driver_type driver;
    bool raw;        /* Models are N.raw, and not N.mdl. */
    bool flat_start; /* The chain driver on whole utterances, with no lattices: `e2e`. */
    bool standalone; /* No driver was named, so nothing of Kaldi's is called. */
    const char *dir, *config, *init_config, *input_model;

    /* Making examples. */
    const char *feat_dir, *ali_dir, *tree_dir, *lat_dir, *targets, *ivector_dir;
    const char *egs_dir, *egs_opts, *cmvn_opts, *lm_opts, *chunk_width;
    const char *egs_mode, *valid_list;
    double max_missing;
    bool own_egs, dense_targets;
    int frames_per_eg, samples_per_iter, frames_per_iter, egs_stage, egs_jobs;
    int chunk_left, chunk_right, chunk_left_initial, chunk_right_final;
    int left_tolerance, right_tolerance, subsampling, alignment_subsampling;

    /* The first model. */
    double lda_prune, prior_scale_power;
    int lda_jobs;

    /* Training. */
    double epochs, first_rate, last_rate, proportional_shrink, shrink, saturation;
    double momentum, max_param_change, backstitch;
    int first_jobs, last_jobs, jobs_step, seed, shuffle_buffer, backstitch_interval, margin;
    int accumulate;
    const char *minibatch, *dropout, *augmentation, *trainer_options, *chain_options;
    herd_chain_settings chain;
    bool per_class;

    /* The last model. */
    bool combine, average_posteriors;
    double outer_momentum, moving_average; /* 0 for none. */
    int models_to_combine, evaluations, prior_subset, prior_jobs;

    /* What a run may change when it is resumed. */
    const char *cmd, *egs_cmd, *email, *averaging, *address, *ports;
    herd_device_options device_options;
    int stage, exit_stage, preserve_interval, workers;
    bool cleanup, remove_egs, fit_jobs, share_gpus, dry_run;
    double patience;
    const char *hand_overs, *exchange;
    bool keep_gpus;

    /* Found in the folder of examples. */
    int archives;
    bool multitask;
    struct herd_corpus *corpus; /* NULL unless the run is in direct mode. */

    int fitted_workers; /* What --fit-jobs fits the schedule to, or 0. */

    herd_strings fixed; /* The other settings, as --name=value. */
} herd_train_options;

/* Parses the words after `herd train`. False means stop, as for herd_parse_args. */
bool herd_train_options_parse(herd_ctx *cx, char **argv, herd_train_options *options);

static inline bool herd_trains_frames(const herd_train_options *opt) {
    return opt->driver & (HERD_DNN | HERD_RAW_DNN);
}

/* The jobs that an archive makes in an epoch: one for each frame of an example, or for each shift.
 */
static inline int herd_archive_views(const herd_train_options *opt) {
    return opt->driver == HERD_CHAIN ? opt->subsampling
           : herd_trains_frames(opt) ? opt->frames_per_eg
                                     : 1;
}

/* "nnet3" or "nnet3-chain", and "egs" or "cegs". */
const char *herd_program_prefix(const herd_train_options *opt);
const char *herd_egs_word(const herd_train_options *opt);
/* DIR/NAME.mdl or DIR/NAME.raw. */
const char *herd_model_named(herd_ctx *cx, const herd_train_options *opt, const char *name);
const char *herd_model_path(herd_ctx *cx, const herd_train_options *opt, int iteration);
/* In the form that the recipe's models have. */
void herd_save_run_model(herd_ctx *cx, const herd_train_options *opt, const herd_am *am,
                         const char *path);

/* What one job's trainer is given. */
typedef struct {
    herd_train_settings train;
    herd_chain_settings chain;
    herd_device_options device_options;
} herd_job_settings;

/* Applies --trainer.add-option and --chain-opts on top of the recipe's other flags. */
herd_job_settings herd_job_settings_from(herd_ctx *cx, const herd_train_options *opt,
                                         herd_train_settings train);
/* A chain objective, or a frame-level one. */
herd_objective *herd_run_objective(herd_ctx *cx, const herd_train_options *opt, herd_dev *dev,
                                   const herd_chain_settings *chain, bool per_class);

#endif
