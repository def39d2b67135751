#include "steps/config/options.h"

#include <limits.h>
#include <unistd.h>

#include "base/text.h"
#include "distributed/average.h"
#include "distributed/rendezvous.h"
#include "egs/sizes.h"
#include "model/config.h"
#include "train/frame_objective.h"

enum {
    FRAMES = HERD_DNN | HERD_RAW_DNN,
    RECURRENT = HERD_RNN | HERD_RAW_RNN,
    CHUNKS = RECURRENT | HERD_CHAIN,
    ALIGNED = HERD_DNN | HERD_RNN,
    RAW = HERD_RAW_DNN | HERD_RAW_RNN,
    CLASSIFYING = FRAMES | RECURRENT,
    ALL = CLASSIFYING | HERD_CHAIN,
    LATTICES = 1 << 7, /* The chain driver, but not a flat start. */
    FREE = 1 << 8,     /* It has no part in the result, so a resumed run may change it. */
};

typedef struct {
    int drivers;
    herd_opt row;
} flag;

typedef HERD_LIST(flag) flags;

static herd_train_options defaults(herd_driver_type driver) {
    bool chain = driver == HERD_CHAIN, recurrent = driver & RECURRENT;
    herd_train_options opt = {
        .driver = driver, .raw = driver & RAW, .chain = herd_chain_defaults()};
    opt.dense_targets = opt.combine = opt.cleanup = opt.remove_egs = true;
    opt.egs_mode = "auto";
    opt.max_missing = 0.1;
    opt.frames_per_eg = 8;
    opt.samples_per_iter = recurrent ? 20000 : 400000;
    opt.frames_per_iter = 800000;
    opt.egs_jobs = opt.raw ? 4 : 0;
    opt.chunk_width = "20";
    opt.chunk_left = recurrent ? 40 : 0;
    opt.chunk_left_initial = opt.chunk_right_final = -1;
    opt.left_tolerance = opt.right_tolerance = 5;
    opt.subsampling = opt.alignment_subsampling = 3;
    opt.lda_prune = 4;
    opt.prior_scale_power = -0.25;
    opt.lda_jobs = opt.prior_jobs = 10;
    opt.epochs = chain ? 10 : 8;
    opt.first_rate = chain ? 0.0002 : 0.0003;
    opt.last_rate = chain ? 0.00002 : 0.00003;
    opt.shrink = recurrent ? 0.99 : 1;
    opt.saturation = 0.4;
    opt.momentum = recurrent ? 0.5 : 0;
    opt.max_param_change = 2;
    opt.first_jobs = opt.jobs_step = opt.backstitch_interval = opt.accumulate = 1;
    opt.last_jobs = 8;
    opt.shuffle_buffer = 5000;
    opt.margin = recurrent ? 8 : HERD_NO_MARGIN;
    opt.minibatch = chain ? "128" : recurrent ? "100" : "512";
    opt.models_to_combine = 20;
    opt.evaluations = 30;
    opt.prior_subset = 20000;
    opt.cmd = "queue.pl";
    opt.averaging = opt.hand_overs = opt.exchange = "auto";
    opt.device_options.use_gpu = "yes";
    opt.stage = -4;
    opt.exit_stage = INT_MAX;
    opt.preserve_interval = 100;
    opt.patience = 20;
    return opt;
}

#define FLAG(drivers, name, member, help) \
    { drivers, HERD_OPT(name, &opt->member, help) }
#define TUNING "trainer.optimization."

static flags flags_of(herd_ctx *cx, herd_train_options *opt, int *left_truncate) {
    /* clang-format off */
    const flag all[] = {
        FLAG(ALL | FREE, "dir", dir, "the experiment's folder"),
        FLAG(ALL, "config", config, "the network's config, for a run without a driver's name"),
        FLAG(ALL, "init-config", init_config, "the config of the input whose LDA transform to estimate, with --config"),
        FLAG(ALL, "trainer.input-model", input_model, "a raw network to start from"),
        FLAG(ALL, "feat-dir", feat_dir, "the data folder with the training features"),
        FLAG(ALIGNED, "ali-dir", ali_dir, "the folder with the alignments, their tree and their model"),
        FLAG(HERD_CHAIN, "tree-dir", tree_dir, "the folder with the chain tree and its alignments"),
        FLAG(LATTICES, "lat-dir", lat_dir, "the folder with the alignment lattices"),
        FLAG(RAW, "targets-scp", targets, "the scp file of the training targets"),
        FLAG(RAW, "use-dense-targets", dense_targets, "the targets are matrices, and not alignments"),
        FLAG(ALL, "feat.online-ivector-dir", ivector_dir, "the folder with the online i-vectors"),
        FLAG(ALL, "feat.cmvn-opts", cmvn_opts, "options of apply-cmvn"),
        FLAG(ALL, "egs.mode", egs_mode, "direct cuts examples from the features as jobs run; archives stores them; auto chooses"),
        FLAG(ALL | FREE, "egs.max-missing", max_missing, "in direct mode, the share of the utterances that may be missing or damaged"),
        FLAG(ALL, "egs.valid-uttlist", valid_list, "in direct mode, a list of the utterances to hold out; without it they are drawn"),
        FLAG(ALL, "egs.dir", egs_dir, "a folder of existing examples; without it they are made in DIR/egs"),
        FLAG(ALL, "egs.opts", egs_opts, "further options of get_egs.sh"),
        FLAG(ALL | FREE, "egs.stage", egs_stage, "the stage at which get_egs.sh starts"),
        FLAG(ALL | FREE, "egs.cmd", egs_cmd, "the runner for get_egs.sh, if it is not --cmd"),
        FLAG(HERD_CHAIN | FREE, "egs.nj", egs_jobs, "parts to split the data into for get_egs.sh; 0 for the script's default"),
        FLAG(RAW | FREE, "nj", egs_jobs, "parts to split the data into for get_egs.sh"),
        FLAG(FRAMES, "egs.frames-per-eg", frames_per_eg, "labelled frames in an example"),
        FLAG(CHUNKS, "egs.chunk-width", chunk_width, "labelled frames in a chunk, or a list of such numbers"),
        FLAG(CHUNKS, "egs.chunk-left-context", chunk_left, "extra frames to the left of the network's context"),
        FLAG(CHUNKS, "egs.chunk-right-context", chunk_right, "extra frames to the right of the network's context"),
        FLAG(CHUNKS, "egs.chunk-left-context-initial", chunk_left_initial, "extra left context at an utterance's start, unless negative"),
        FLAG(CHUNKS, "egs.chunk-right-context-final", chunk_right_final, "extra right context at an utterance's end, unless negative"),
        FLAG(ALL, "trainer.samples-per-iter", samples_per_iter, "examples in a frame-level archive"),
        FLAG(HERD_CHAIN, "trainer.frames-per-iter", frames_per_iter, "frames in an archive"),
        FLAG(HERD_CHAIN, "chain.lm-opts", lm_opts, "options of chain-est-phone-lm"),
        FLAG(LATTICES, "chain.left-tolerance", left_tolerance, "frames by which a phone may come early"),
        FLAG(LATTICES, "chain.right-tolerance", right_tolerance, "frames by which a phone may come late"),
        FLAG(HERD_CHAIN, "chain.frame-subsampling-factor", subsampling, "input frames for each output"),
        FLAG(HERD_CHAIN, "chain.alignment-subsampling-factor", alignment_subsampling, "lattice frames for each output"),
        FLAG(HERD_CHAIN, "chain.l2-regularize", chain.l2, "the penalty on the squares of the outputs"),
        FLAG(HERD_CHAIN, "chain.xent-regularize", chain.xent, "the weight of the cross-entropy branch"),
        FLAG(HERD_CHAIN, "chain.leaky-hmm-coefficient", chain.leak, "the chance that a path of the denominator starts afresh"),
        FLAG(HERD_CHAIN, "chain.apply-deriv-weights", chain.apply_deriv_weights, "scale each frame's derivative by its weight in the examples"),
        {HERD_CHAIN, HERD_OPT("chain.left-deriv-truncate", left_truncate, "the negative of --trainer.deriv-truncate-margin")},
        FLAG(HERD_CHAIN, "chain-opts", chain_options, "further options of the chain objective"),
        FLAG(ALL, "trainer.lda.rand-prune", lda_prune, "prunes the LDA statistics, to save time"),
        FLAG(ALL, "trainer.lda.max-lda-jobs", lda_jobs, "the most archives to take LDA statistics from"),
        FLAG(ALL, "trainer.presoftmax-prior-scale-power", prior_scale_power, "the power of the pdf counts in presoftmax_prior_scale.vec"),
        FLAG(ALL, "trainer.num-epochs", epochs, "passes over the data"),
        FLAG(ALL, "trainer.srand", seed, "the seed of the initial weights, shuffling and dropout"),
        FLAG(ALL, "trainer.shuffle-buffer-size", shuffle_buffer, "examples that are shuffled at a time"),
        FLAG(ALL, "trainer.max-param-change", max_param_change, "the largest norm of a minibatch's change"),
        FLAG(ALL, "trainer.dropout-schedule", dropout, "dropout over the run, as [PATTERN=]first,value@fraction,...,last"),
        FLAG(ALL, "trainer.add-option", trainer_options, "an option of the trainer; may be repeated"),
        FLAG(ALL | FREE, "trainer.compute-per-dim-accuracy", per_class, "log the accuracy of each class"),
        FLAG(CHUNKS, "trainer.deriv-truncate-margin", margin, "frames of derivative beyond the network's context"),
        FLAG(ALL, TUNING "minibatch-size", minibatch, "examples in a minibatch, as 512, 128,1:64 or 150=64,32/300=32"),
        FLAG(ALL, "trainer.num-chunk-per-minibatch", minibatch, "another name for --trainer.optimization.minibatch-size"),
        FLAG(ALL, "trainer.rnn.num-chunk-per-minibatch", minibatch, "another name for --trainer.optimization.minibatch-size"),
        FLAG(ALL, TUNING "initial-effective-lrate", first_rate, "the first learning rate, divided by the number of jobs"),
        FLAG(ALL, TUNING "final-effective-lrate", last_rate, "the last learning rate, divided by the number of jobs"),
        FLAG(ALL, TUNING "num-jobs-initial", first_jobs, "jobs in the first iteration"),
        FLAG(ALL, TUNING "num-jobs-final", last_jobs, "jobs in the last iteration"),
        FLAG(ALL, TUNING "num-jobs-step", jobs_step, "the number of jobs grows by this many at a time"),
        FLAG(ALL, TUNING "momentum", momentum, "the share of each update that is kept for the next"),
        FLAG(ALL, TUNING "proportional-shrink", proportional_shrink, "each iteration scales the model by 1 - this * learning rate"),
        FLAG(CHUNKS, TUNING "shrink-value", shrink, "each iteration scales the model by this while its gates are saturated"),
        FLAG(CHUNKS, TUNING "shrink-saturation-threshold", saturation, "the saturation of the gates above which shrink-value applies"),
        FLAG(ALL, TUNING "backstitch-training-scale", backstitch, "the size of backstitch's step back; 0 for none"),
        FLAG(ALL, TUNING "backstitch-training-interval", backstitch_interval, "backstitch one minibatch in this many"),
        FLAG(HERD_RAW_DNN, "image.augmentation-opts", augmentation, "options of nnet3-egs-augment-image"),
        FLAG(ALL, TUNING "do-final-combination", combine, "make the final model the best average of the last models"),
        FLAG(ALL, TUNING "max-models-combine", models_to_combine, "roughly the most models that the final combination takes"),
        FLAG(ALL, "trainer.max-models-combine", models_to_combine, "another name for --trainer.optimization.max-models-combine"),
        FLAG(ALL, TUNING "max-objective-evaluations", evaluations, "the most averages that the final combination scores"),
        FLAG(ALL, "trainer.max-objective-evaluations", evaluations, "another name for --trainer.optimization.max-objective-evaluations"),
        FLAG(RAW, "compute-average-posteriors", average_posteriors, "write the network's average output to post.final.vec"),
        FLAG(CLASSIFYING, "trainer.prior-subset-size", prior_subset, "examples in each job for the priors"),
        FLAG(CLASSIFYING, "trainer.num-jobs-compute-prior", prior_jobs, "jobs that estimate the priors"),
        FLAG(ALL | FREE, "stage", stage, "where to start: an iteration, or a negative step of preparation"),
        FLAG(ALL | FREE, "exit-stage", exit_stage, "the iteration before which to stop"),
        FLAG(ALL | FREE, "cmd", cmd, "the runner that starts workers and other jobs"),
        FLAG(ALL | FREE, "use-gpu", device_options.use_gpu, "whether to train on GPUs: yes, true, no, false, optional or wait"),
        FLAG(ALL | FREE, "precision", device_options.precision, HERD_PRECISION_HELP),
        FLAG(ALL | FREE, "max-memory", device_options.max_memory, HERD_MAX_MEMORY_HELP),
        FLAG(ALL, "accumulate", accumulate, "the minibatches whose gradients make one update"),
        FLAG(ALL | FREE, "workers", workers, "workers to start; 0 for as many as there are GPUs and jobs"),
        FLAG(ALL, "fit-jobs", fit_jobs, "round each iteration's jobs up to a multiple of the workers"),
        FLAG(ALL | FREE, "averaging", averaging, HERD_TRANSPORT_HELP),
        FLAG(ALL | FREE, "exchange", exchange, "what workers send for an average: auto, fp32, or changes in bf16"),
        FLAG(ALL | FREE, "hand-overs", hand_overs, "when jobs move between workers part-way: auto, never, or always, for checks"),
        FLAG(ALL | FREE, "keep-gpus", keep_gpus, "lend no card to other jobs that wait"),
        FLAG(ALL, "outer-momentum", outer_momentum, "momentum on the change that each average makes; 0 for none, and 0.7 is advised"),
        FLAG(ALL, "moving-average", moving_average, "the decay of an average of the iterations' models, for the final combination; 0 for none"),
        FLAG(ALL | FREE, "address", address, "this PC's IPv4 address for the workers; by default any"),
        FLAG(ALL | FREE, "ports", ports, HERD_PORTS_HELP),
        FLAG(ALL | FREE, "patience", patience, "seconds of silence after which a worker is lost"),
        FLAG(ALL | FREE, "share-gpus", share_gpus, "let workers share a card, for checks"),
        FLAG(ALL | FREE, "dry-run", dry_run, "print the schedule for examples that exist, and stop"),
        FLAG(ALL | FREE, "cleanup", cleanup, "remove models that are no longer needed"),
        FLAG(ALL | FREE, "cleanup.remove-egs", remove_egs, "remove the archives of DIR/egs at the end"),
        FLAG(ALL | FREE, "cleanup.preserve-model-interval", preserve_interval, "keep one iteration's model in this many"),
        FLAG(ALL | FREE, "reporting.email", email, "mail the last report here"),
        {ALL | FREE, HERD_IGNORED("reporting.interval", double)},
        {ALL | FREE, HERD_IGNORED(TUNING "combine-sum-to-one-penalty", double)},
        {ALIGNED | FREE, HERD_IGNORED("lang", const char *)},
    };
    /* clang-format on */
    int driver = (int)opt->driver | (opt->driver == HERD_CHAIN && !opt->flat_start ? LATTICES : 0);
    flags own = {0};
    for (const flag *f = all; f < all + HERD_LEN(all); f++) {
        if (f->row.type == HERD_OPT_STRING && f->row.value && !*(const char **)f->row.value)
            *(const char **)f->row.value = "";
        if (f->drivers & driver)
            *HERD_PUSH(cx, own) = *f;
    }
    return own;
}

static bool is_switch(flags known, const char *name) {
    HERD_EACH (f, known)
        if (!strcmp(f->row.name, name))
            return f->row.type == HERD_OPT_BOOL;
    return !strcmp(name, "help");
}

/* The drivers take `--name value` too, and collect each --trainer.add-option. */
static char **joined(herd_ctx *cx, char **words, flags known) {
    static const char repeated[] = "--trainer.add-option=";
    HERD_LIST(char *) out = {0};
    herd_text added = herd_text_new(cx);
    *HERD_PUSH(cx, out) = "herd train";
    *HERD_PUSH(cx, out) = "--print-args=false";
    for (; *words; words++) {
        char *word = *words;
        if (!strncmp(word, "--", 2) && !strchr(word, '=') && words[1] &&
            !(is_switch(known, word + 2) && !strncmp(words[1], "--", 2)))
            word = herd_format(cx, "%s=%s", word, *++words);
        if (!strncmp(word, repeated, strlen(repeated))) {
            herd_text_printf(&added, " %s", word + strlen(repeated));
            word = herd_format(cx, "%s%s", repeated, added.v);
        }
        *HERD_PUSH(cx, out) = word;
    }
    *HERD_PUSH(cx, out) = NULL;
    return out.v;
}

static const char *value_of(char **words, const char *option) {
    const char *value = "";
    for (size_t length = strlen(option); *words; words++)
        if (!strncmp(*words, option, length) && (*words)[length] == '=')
            value = *words + length + 1;
    return value;
}

static herd_driver_type infer_driver(herd_ctx *parent, char **words) {
    const char *config = value_of(words, "--config"), *egs = value_of(words, "--egs.dir");
    const char *model = value_of(words, "--trainer.input-model");
    if (access(herd_format(parent, "%s/cegs.1.ark", egs), F_OK) == 0)
        return HERD_CHAIN;
    herd_ctx *cx = herd_ctx_new(parent);
    herd_text nodes = herd_text_new(cx);
    if (*model)
        herd_nnet_print_nodes(&nodes, herd_nnet_load(cx, model), false);
    bool recurs = herd_config_recurs(cx, *config ? herd_read_text_file(cx, config) : nodes.v);
    herd_ctx_free(cx);
    return recurs ? HERD_RAW_RNN : HERD_RAW_DNN;
}

static herd_driver_type driver_named(herd_ctx *cx, const char *name) {
    static const char *const names[] = {"dnn", "rnn", "raw-dnn", "raw-rnn", "chain"};
    for (int i = 0; i < HERD_LEN(names); i++)
        if (!strcmp(name, names[i]))
            return 1 << i;
    herd_fail(cx, "the driver is '%s', but must be dnn, rnn, raw-dnn, raw-rnn, chain or e2e", name);
    return HERD_DNN;
}

static void require(herd_ctx *cx, bool holds, const char *rule) {
    if (!holds)
        herd_fail(cx, "%s", rule);
}

static bool is_one_of(const char *word, const char *a, const char *b, const char *c) {
    return !strcmp(word, a) || !strcmp(word, b) || !strcmp(word, c);
}

static void check(herd_ctx *cx, const herd_train_options *opt) {
    bool named = !opt->standalone;
    require(cx, *opt->dir, "--dir is required");
    require(cx, !strpbrk(opt->dir, "<>|&;$`()*?\"'\\"),
            "--dir cannot have a character that --cmd would leave to a shell, such as ; or $");
    require(cx, named ? !*opt->config : !*opt->config != !*opt->input_model,
            "give one of these: a driver's name such as chain, --config, or --trainer.input-model");
    require(cx, named || !opt->own_egs || *opt->feat_dir,
            "without a driver's name, --feat-dir or --egs.dir is required");
    require(cx,
            !strcmp(opt->egs_mode, "auto") || !strcmp(opt->egs_mode, "direct") ||
                !strcmp(opt->egs_mode, "archives"),
            "--egs.mode must be auto, direct or archives");
    require(cx, named || !opt->own_egs || strcmp(opt->egs_mode, "archives") != 0,
            "without a driver's name, --egs.mode=archives needs --egs.dir");
    require(cx, opt->max_missing >= 0 && opt->max_missing <= 1,
            "--egs.max-missing must be from 0 to 1");
    require(cx, opt->samples_per_iter > 0, "--trainer.samples-per-iter must be positive");
    require(cx, !*opt->init_config || *opt->config, "--init-config needs --config");
    require(cx, !(opt->driver & ALIGNED) || *opt->ali_dir, "--ali-dir is required");
    require(cx, opt->driver != HERD_CHAIN || !named || *opt->tree_dir, "--tree-dir is required");
    require(cx, opt->epochs > 0 && opt->first_rate > 0 && opt->last_rate > 0,
            "the number of epochs and the learning rates must be positive");
    require(cx,
            HERD_MIN(opt->first_jobs, opt->last_jobs) > 0 && opt->jobs_step > 0 &&
                HERD_MAX(opt->first_jobs, opt->last_jobs) <= HERD_MAX_TRAINING_JOBS,
            "the numbers of jobs must be from 1 to 4096, and their step positive");
    require(cx, opt->workers >= 0 && opt->workers <= HERD_MAX_WORKERS, "--workers is at most 256");
    require(cx, opt->frames_per_eg > 0 && opt->subsampling > 0,
            "the frames in an example and the subsampling factor must be positive");
    require(cx, opt->chunk_left >= 0 && opt->chunk_right >= 0,
            "a chunk's context cannot be negative");
    require(cx, opt->models_to_combine > 0 && opt->evaluations > 0 && opt->preserve_interval > 0,
            "the numbers of models to combine, score and preserve must be positive");
    require(cx,
            opt->lda_jobs > 0 && opt->prior_subset > 0 && opt->prior_jobs > 0 &&
                opt->prior_jobs <= HERD_MAX_TRAINING_JOBS,
            "the LDA statistics and the priors need from 1 to 4096 jobs, and some examples");
    herd_parse_ports(cx, opt->ports);
    require(cx, opt->patience >= 1, "--patience is at least 1");
    require(cx, is_one_of(opt->exchange, "auto", "fp32", "bf16"),
            "--exchange must be auto, fp32 or bf16");
    require(cx, is_one_of(opt->hand_overs, "auto", "never", "always"),
            "--hand-overs must be auto, never or always");
    require(cx, opt->moving_average >= 0 && opt->moving_average < 1,
            "--moving-average must be at least 0 and less than 1");
    require(cx, opt->outer_momentum >= 0 && opt->outer_momentum < 1,
            "--outer-momentum must be at least 0 and less than 1");
    require(cx, opt->combine || !opt->moving_average,
            "--moving-average needs the final combination, which is what uses it");
    herd_parse_sizes(cx, opt->minibatch);
    herd_parse_transport(cx, opt->averaging);
    herd_device_options_check(
        cx, herd_job_settings_from(cx, opt, herd_train_defaults()).device_options);
}

bool herd_train_options_parse(herd_ctx *cx, char **argv, herd_train_options *opt) {
    bool named = argv[0] && argv[0][0] != '-';
    int left_truncate = HERD_NO_MARGIN;
    *opt = defaults(HERD_RAW_DNN);
    char **words = joined(cx, argv + named, flags_of(cx, opt, &left_truncate));
    bool flat_start = named && !strcmp(argv[0], "e2e");
    *opt = defaults(flat_start ? HERD_CHAIN
                    : named    ? driver_named(cx, argv[0])
                               : infer_driver(cx, words));
    opt->flat_start = flat_start;
    if (!named) {
        opt->raw = opt->standalone = true;
        opt->cmd = "herd run";
    }
    flags own = flags_of(cx, opt, &left_truncate);
    words = joined(cx, argv + named, own);

    HERD_LIST(herd_opt) rows = {0};
    *HERD_PUSH(cx, rows) = (herd_opt)HERD_ABOUT(
        "Trains a network on all the GPUs that --cmd can reach.\n\n"
        "  herd train dnn|rnn|raw-dnn|raw-rnn|chain|e2e FLAGS  in place of Kaldi's driver\n"
        "  herd train --config FILE --egs.dir EGS --dir DIR    without Kaldi, on archives\n"
        "  herd train --config FILE --feat-dir DATA --targets-scp SCP --dir DIR    or on "
        "features\n\n"
        "`herd train NAME --help` gives that driver's flags and defaults.");
    HERD_EACH (f, own)
        *HERD_PUSH(cx, rows) = f->row;
    if (!herd_parse_args(cx, words, rows.v, rows.n))
        return false;

    HERD_EACH (f, own)
        if (!(f->drivers & FREE))
            *HERD_PUSH(cx, opt->fixed) = herd_opt_text(cx, &f->row);
    bool use;
    if (herd_parse_bool(opt->device_options.use_gpu, &use))
        opt->device_options.use_gpu = use ? "yes" : "no";
    if (left_truncate != HERD_NO_MARGIN)
        opt->margin = -left_truncate;
    opt->own_egs = !*opt->egs_dir;
    if (opt->own_egs)
        opt->egs_dir = herd_format(cx, "%s/egs", opt->dir);
    opt->chain.graph = herd_format(cx, "%s/den.fst", opt->dir);
    check(cx, opt);
    return !herd_error(cx);
}

const char *herd_program_prefix(const herd_train_options *opt) {
    return opt->driver == HERD_CHAIN ? "nnet3-chain" : "nnet3";
}

const char *herd_egs_word(const herd_train_options *opt) {
    return opt->driver == HERD_CHAIN ? "cegs" : "egs";
}

const char *herd_model_named(herd_ctx *cx, const herd_train_options *opt, const char *name) {
    return herd_format(cx, "%s/%s.%s", opt->dir, name, opt->raw ? "raw" : "mdl");
}

const char *herd_model_path(herd_ctx *cx, const herd_train_options *opt, int iteration) {
    return herd_model_named(cx, opt, herd_format(cx, "%d", iteration));
}

void herd_save_run_model(herd_ctx *cx, const herd_train_options *opt, const herd_am *am,
                         const char *path) {
    if (opt->raw)
        herd_nnet_save(cx, am->net, path, true);
    else
        herd_am_save(cx, am, path, true);
}

herd_job_settings herd_job_settings_from(herd_ctx *cx, const herd_train_options *opt,
                                         herd_train_settings train) {
    herd_job_settings s = {train, opt->chain, opt->device_options};
    s.train.print_interval = 10;
    s.train.momentum = (float)opt->momentum;
    s.train.backstitch_interval = opt->backstitch_interval;
    s.train.accumulate = opt->accumulate;
    s.train.may_diverge = true;
    const herd_opt rows[] = {herd_trainer_flags(cx, &s.train),
                             herd_device_flags(cx, &s.device_options),
                             herd_chain_options(cx, &s.chain)};
    herd_strings given =
        herd_split(cx, herd_format(cx, "%s %s", opt->trainer_options, opt->chain_options), " \t\n");
    herd_strings words = {0};
    *HERD_PUSH(cx, words) = "";
    HERD_EACH (word, given)
        if (**word)
            *HERD_PUSH(cx, words) = *word;
    *HERD_PUSH(cx, words) = NULL;
    if (!herd_error(cx) && !herd_parse_args_quietly(cx, (char **)words.v, rows,
                                                    HERD_LEN(rows) - (opt->driver != HERD_CHAIN)))
        herd_blame(cx, "--trainer.add-option");
    return s;
}

herd_objective *herd_run_objective(herd_ctx *cx, const herd_train_options *opt, herd_dev *dev,
                                   const herd_chain_settings *chain, bool per_class) {
    return opt->driver == HERD_CHAIN ? herd_chain_objective(cx, dev, chain)
                                     : herd_frame_objective(cx, per_class);
}
