/* One training job on several GPUs. Every worker reads all the minibatches and trains on every
 * Nth. One minibatch for each worker is a turn, and the models are averaged every few turns. */
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "distributed/local.h"
#include "egs/pipeline.h"
#include "os/file.h"
#include "os/gpu_lock.h"
#include "tools/training.h"
#include "tools/worker_process.h"

/* The default period comes from timing the turns between these two, by when the programs for the
 * usual shapes have been planned. */
enum { TIMED_FROM = 16, TIMED_TO = 32 };
enum { COMPUTE_PER_EXCHANGE = 25, PATIENCE = 30 };

typedef struct {
    herd_training *training;
    herd_objective_maker maker;
    herd_nnet *net;
    const char *egs;
} job_spec;

typedef struct {
    herd_ctx *cx;
    herd_rank_info rank_info;
    herd_trainer *trainer;
    herd_device_net *device_net;
    herd_averager *averager;
    herd_snapshot *model, *mean;
    int period, averages; /* The period is 0 until it is chosen. */
    double timed_from, exchanging;
} worker;

/* Whether every worker that opens it will get the same examples. */
static bool is_repeatable(herd_ctx *cx, const char *rspecifier) {
    herd_specifier specifier;
    if (!herd_parse_specifier(rspecifier, &specifier))
        return false;
    herd_name name = herd_parse_name(specifier.target, false);
    struct stat file;
    if (name.kind == HERD_NAME_FILE)
        return stat(herd_strndup(cx, name.text, name.length), &file) == 0 && S_ISREG(file.st_mode);
    herd_commands commands = herd_own_pipeline(cx, specifier.target);
    char **input = commands.n ? commands.v[0] + 1 : NULL;
    while (input && *input && !strncmp(*input, "--", 2))
        input++;
    return input && *input && is_repeatable(cx, *input);
}

/* Copies the examples to a temporary archive, and returns its rspecifier. */
static const char *spool(herd_ctx *parent, const char *rspecifier) {
    const char *copy = herd_format(parent, "ark:%s/egs", herd_temporary_folder(parent));
    HERD_LOG("The examples can be read only once, so they go to %s first.", copy);
    herd_ctx *cx = herd_ctx_new(parent);
    herd_filter *egs = herd_egs_open(cx, rspecifier, HERD_ANY_EGS);
    herd_writer *writer = herd_writer_open(cx, copy);
    for (herd_eg *eg; (eg = herd_egs_next(egs)); herd_eg_return(eg))
        herd_write_eg(herd_writer_add(writer, eg->key), eg);
    herd_writer_close(writer);
    herd_ctx_free(cx);
    return copy;
}

static void average(worker *w) {
    herd_trainer_flush(w->trainer);
    herd_snapshot_take(w->model, w->device_net);
    w->exchanging += herd_average_timed(w->averager, w->model, w->mean);
    herd_snapshot_put(w->mean, w->device_net, 1);
    w->averages++;
}

static void choose_period(worker *w) {
    herd_snapshot_take(w->model, w->device_net);
    double step = (herd_now() - w->timed_from) / (TIMED_TO - TIMED_FROM);
    double exchange = herd_average_timed(w->averager, w->model, w->mean);
    if (herd_error(w->cx))
        return;
    double period = HERD_MIN(1e6, HERD_MAX(TIMED_TO, COMPUTE_PER_EXCHANGE * exchange / step));
    herd_strings all =
        herd_member_gather(w->rank_info.member, w->cx, herd_format(w->cx, "%d", (int)ceil(period)));
    herd_parse_int(all.v[0], &w->period);
    HERD_LOG("A minibatch takes %.3g ms and an average %.3g ms, so --average-period=%d.",
             1e3 * step, 1e3 * exchange, w->period);
}

static void end_turn(worker *w, int64_t turns) {
    if (!w->period && turns == TIMED_FROM) {
        herd_engine_drain(herd_trainer_engine(w->trainer));
        w->timed_from = herd_now();
    }
    if (!w->period && turns == TIMED_TO)
        choose_period(w);
    if (w->period && turns % w->period == 0)
        average(w);
}

/* Gives rank 0 everyone's totals. */
static void pool_scores(worker *w) {
    herd_scores *totals = herd_trainer_totals(w->trainer);
    herd_text mine = herd_text_new(w->cx);
    HERD_EACH (s, *totals)
        herd_text_printf(&mine, "%s %a %a %a ", s->name, s->objective, s->penalty, s->weight);
    if (herd_error(w->cx))
        return;
    herd_strings all = herd_member_gather(w->rank_info.member, w->cx, mine.v);
    herd_scores pooled = {0};
    HERD_EACH (text, all) {
        herd_strings words = herd_split(w->cx, *text, " ");
        for (const char **word = words.v; word + 3 < words.v + words.n; word += 4)
            herd_scores_add(w->cx, &pooled,
                            (herd_score){.name = word[0],
                                         .objective = strtod(word[1], NULL),
                                         .penalty = strtod(word[2], NULL),
                                         .weight = strtod(word[3], NULL)});
    }
    *totals = pooled;
}

static herd_job_result train(worker *w, const herd_train_settings *settings, herd_loader *loader,
                             double started) {
    int size = w->rank_info.size;
    int64_t count = 0;
    herd_trainer_begin(w->trainer, settings, started);
    for (const herd_batch *batch; (batch = herd_trainer_next(w->trainer, loader));) {
        if (count % size == w->rank_info.rank)
            herd_trainer_step(w->trainer, batch);
        if (++count % size == 0)
            end_turn(w, count / size);
    }
    if (!w->period || count % ((int64_t)size * w->period) != 0)
        average(w);
    pool_scores(w);
    herd_job_result job = herd_trainer_end(w->trainer);
    job.minibatches = count;
    return job;
}

/* The mean of N models moves 1/N as far for each minibatch, so the rates make up for that. */
static herd_nnet *with_scaled_rates(herd_ctx *cx, const herd_nnet *net, int size) {
    herd_nnet *copy = herd_nnet_copy(cx, net);
    HERD_EACH (c, copy->components)
        if (herd_as_updatable(*c))
            herd_as_updatable(*c)->learning_rate *= (float)size;
    return copy;
}

static void restore_rates(herd_nnet *net, const herd_nnet *original) {
    for (int i = 0; i < net->components.n; i++)
        if (herd_as_updatable(net->components.v[i]))
            herd_as_updatable(net->components.v[i])->learning_rate =
                herd_as_updatable(original->components.v[i])->learning_rate;
}

static void work(herd_ctx *cx, herd_rank_info rank_info, void *arg) {
    const job_spec *a = arg;
    herd_training *t = a->training;
    t->settings.l2_factor /= (float)rank_info.size;
    t->settings.seed = (int)((unsigned)t->settings.seed + ((unsigned)rank_info.rank << 20));
    herd_loader *loader = herd_loader_open_rspecifier(cx, a->egs);
    herd_nnet *net = with_scaled_rates(cx, a->net, rank_info.size);
    worker w = {.cx = cx,
                .rank_info = rank_info,
                .trainer = herd_training_start(cx, t, herd_device_open(cx, t->device_options), net,
                                               a->maker),
                .period = t->average_period};
    if (!w.trainer)
        return;
    w.device_net = herd_engine_device_net(herd_trainer_engine(w.trainer));
    w.model = herd_snapshot_new(cx, w.device_net);
    w.mean = herd_snapshot_new(cx, w.device_net);
    w.averager = herd_averager_open(cx, rank_info, w.model);
    HERD_LOG("%d workers average through %s.", rank_info.size, herd_averager_describe(w.averager));
    herd_job_result job = train(&w, &t->settings, loader, t->started);
    if (rank_info.rank > 0 || herd_error(cx))
        return;
    HERD_LOG("%d averages took %.3f s, which is %.1f%% of the time after start-up.", w.averages,
             w.exchanging, 100 * w.exchanging / (job.input + job.compute));
    restore_rates(net, a->net);
    herd_training_finish(cx, t, w.trainer, &job);
}

int herd_training_workers(herd_ctx *cx, const herd_training *t) {
    if (t->gpus < 0 || t->gpus > HERD_MAX_GPUS)
        herd_fail(cx, "--num-gpus is %d, but must be from 0 to %d", t->gpus, HERD_MAX_GPUS);
    if (t->average_period < 0)
        herd_fail(cx, "--average-period must not be negative");
    herd_parse_transport(cx, t->averaging);
    const char *granted = getenv(HERD_GRANTED_GPUS);
    int count = t->gpus;
    if (!count && granted && strcmp(t->device_options.use_gpu, "no") != 0)
        herd_parse_int(granted, &count);
    return HERD_MAX(count, 1);
}

void herd_training_run_data_parallel(herd_ctx *cx, herd_training *t, herd_objective_maker maker,
                                     int workers) {
    job_spec a = {
        .training = t, .maker = maker, .net = herd_nnet_load(cx, t->model), .egs = t->egs};
    if (!herd_error(cx) && !is_repeatable(cx, t->egs))
        a.egs = spool(cx, t->egs);
    herd_local_group group = {.size = workers,
                              .gpus = herd_device_wants_gpu(cx, t->device_options),
                              .share_gpus = t->share_gpus,
                              .transport = herd_parse_transport(cx, t->averaging),
                              .patience = PATIENCE,
                              .process = &herd_worker_process};
    herd_local_run(cx, group, work, &a);
}
