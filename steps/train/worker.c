#include "steps/train/worker.h"

#include "io/cache.h"
#include "os/progress_counter.h"
#include "os/work_queue.h"
#include "steps/config/egs_dir.h"
#include "steps/train/finalize.h"
#include "steps/train/protocol.h"
#include "steps/train/task_log.h"

/* A job whose examples are being read. */
typedef struct {
    herd_ctx *cx;
    int iteration, job;
    const char *egs;
    herd_loader *loader;
} reading;

typedef struct {
    int job;
    herd_snapshot *model;
} result;

typedef struct {
    herd_ctx *cx;
    const herd_schedule *schedule;
    herd_rank_info rank_info;
    herd_dev *dev;
    herd_work_queue *fetcher; /* Copies archives to this PC's cache. */

    herd_ctx *trainer_cx;
    herd_nnet *net;
    herd_trainer *trainer;
    herd_device_net *device_net;
    herd_snapshot *mean;       /* The model that the next iteration starts from. */
    double shrink;             /* What the next iteration scales that model by. */
    HERD_LIST(result) results; /* Of this iteration's jobs, and then spare ones. */
    herd_averager *averager;
    herd_checkpointer *checkpointer; /* NULL except in rank 0. */
    reading next;
} worker;

/* The trainer is made again after a divergence, which may have left NaNs anywhere in it. */
static void make_trainer(worker *w) {
    if (w->trainer_cx)
        herd_ctx_free(w->trainer_cx);
    herd_ctx *cx = w->trainer_cx = herd_ctx_new(w->cx);
    herd_job_settings s = herd_job_settings_for(cx, w->schedule, 0, w->net);
    herd_objective *objective =
        herd_run_objective(cx, w->schedule->options, w->dev, &s.chain, false);
    w->trainer = herd_trainer_new(cx, w->dev, w->net, objective, &s.train);
    w->device_net = herd_engine_device_net(herd_trainer_engine(w->trainer));
}

static void answer(const worker *w, const herd_msg *m) {
    if (!herd_error(w->cx))
        herd_member_send(w->rank_info.member, m);
}

static void list_cache(const worker *w, herd_msg *ready) {
    const herd_train_options *opt = w->schedule->options;
    for (int archive = 1; archive <= opt->archives; archive++) {
        if (herd_cache_holds(
                herd_archive_path(ready->cx, opt, herd_format(ready->cx, "%d", archive))))
            herd_msg_put_number(ready, "holds", archive);
        herd_count_progress();
    }
}

/* A worker whose card is unusable would hold the others up if it took the CPU instead. And it does
 * not wait for room on its card, since the driver can go on without it. */
static void open_device(worker *w, const herd_msg *order) {
    herd_device_options options = herd_job_settings_at(w->cx, w->schedule, 0).device_options;
    if (herd_msg_int(order, "needs-card") && strcmp(options.use_gpu, "no") != 0)
        options.use_gpu = "yes";
    w->dev = herd_device_open(w->cx, options);
    herd_count_progress();
}

static void load(worker *w, const herd_msg *order) {
    herd_ctx *cx = w->cx;
    const herd_schedule *s = w->schedule;
    open_device(w, order);
    w->fetcher = herd_work_queue_new(cx);
    int iteration = HERD_MIN(herd_msg_int(order, "stage"), s->iterations.n);
    const char *model = herd_model_path(cx, s->options, iteration);
    w->net = herd_nnet_load(cx, model);
    if (s->options->driver != HERD_CHAIN) /* As the nnet3-copy in those drivers' jobs does. */
        herd_nnet_set_test_mode(w->net, HERD_BATCH_NORM, false);
    if (!herd_error(cx))
        make_trainer(w);
    if (herd_error(cx))
        return;
    w->mean = herd_snapshot_new(cx, w->device_net);
    herd_snapshot_take(w->mean, w->device_net);
    w->shrink = iteration < s->iterations.n ? herd_schedule_shrink(s, iteration, w->net) : 1;
    w->averager = herd_averager_open(cx, w->rank_info, w->mean);
    if (w->rank_info.rank == 0 && !herd_error(cx))
        w->checkpointer =
            herd_checkpointer_new(cx, s, w->rank_info.member, iteration, w->device_net);
    herd_msg *ready = herd_msg_new(cx, "ready");
    herd_msg_put(ready, "transport", herd_error(cx) ? "" : herd_averager_describe(w->averager));
    if (herd_msg_int(order, "list-cache"))
        list_cache(w, ready);
    answer(w, ready);
}

static void fetch(herd_ctx *own, void *path) {
    (void)own;
    herd_cache_fetch(path, NULL);
}

static void fetch_ahead(const worker *w, int iteration, herd_ints jobs) {
    HERD_EACH (job, jobs) {
        herd_ctx *own = herd_ctx_new(NULL);
        const char *number = herd_format(own, "%d", herd_job_archive(w->schedule, iteration, *job));
        herd_work_queue_add(w->fetcher, own, fetch,
                            (char *)herd_archive_path(own, w->schedule->options, number));
    }
}

static reading start_reading(const worker *w, int iteration, int job) {
    herd_ctx *cx = herd_ctx_new(w->cx);
    herd_filter *egs = herd_job_egs(herd_ctx_apart(cx), w->schedule, iteration, job);
    return (reading){.cx = cx,
                     .iteration = iteration,
                     .job = job,
                     .egs = egs->name,
                     .loader = herd_loader_open(cx, egs)};
}

/* Kaldi's drivers compare jobs by `output` alone, and keep every job of a network that lacks it. */
static double objective_of(const herd_job_result *job) {
    HERD_EACH (s, job->scores)
        if (!strcmp(s->name, "output"))
            return (s->objective + s->penalty) / s->weight;
    return 0;
}

static void run_job(worker *w, reading in, result *out, double started) {
    herd_ctx *cx = herd_ctx_new(w->cx);
    const herd_schedule *s = w->schedule;
    const char *model = herd_model_path(cx, s->options, in.iteration);
    herd_task_log(cx, s->options, herd_format(cx, "train.%d.%d", in.iteration, in.job), "train",
                  herd_format(cx, "%s at rate %g and scale %g, on \"%s\"", model,
                              s->iterations.v[in.iteration].rate, w->shrink, in.egs));
    herd_schedule_tune(s, in.iteration, w->net);
    herd_device_net_upload_settings(w->device_net);
    herd_snapshot_put(w->mean, w->device_net, (float)w->shrink);
    herd_engine_name_sources(herd_trainer_engine(w->trainer), model, in.egs);
    herd_job_settings settings = herd_job_settings_at(cx, s, in.iteration);
    herd_job_result job = herd_trainer_run(w->trainer, &settings.train, in.loader, started);
    if (job.divergence)
        HERD_VLOG(HERD_LEVEL_ERROR, "%s", job.divergence);
    else if (job.frames == 0)
        herd_fail(cx, "%s: there are no examples, or too few for a minibatch", in.egs);
    herd_log_job_speed(&job);
    out->job = in.job;
    herd_snapshot_take(out->model, w->device_net);

    herd_msg *m = herd_msg_new(in.cx, "trained");
    herd_msg_put_number(m, "job", in.job);
    herd_msg_put_number(m, "objective", job.divergence ? 0 : objective_of(&job));
    herd_msg_put_number(m, "frames", isfinite(job.frames) ? job.frames : 0);
    herd_msg_put_number(m, "startup", job.startup);
    herd_msg_put_number(m, "input", job.input);
    herd_msg_put_number(m, "compute", job.compute);
    herd_msg_put(m, "divergence", job.divergence ? job.divergence : "");
    herd_ctx_free(cx);
    answer(w, m);
    if (job.divergence)
        make_trainer(w);
}

/* The examples of each job are read during the one before. */
static void train(worker *w, const herd_msg *order) {
    int iteration = herd_msg_int(order, "iteration");
    herd_ints jobs = herd_msg_ints(order->cx, order, "job");
    herd_ints ahead = herd_msg_ints(order->cx, order, "ahead");
    fetch_ahead(w, iteration, jobs);
    fetch_ahead(w, iteration + 1, ahead);
    HERD_EACH (old, w->results)
        old->job = 0;
    while (w->results.n < jobs.n)
        HERD_PUSH(w->cx, w->results)->model = herd_snapshot_like(w->cx, w->mean);
    for (int i = 0; i < jobs.n && !herd_error(w->cx); i++) {
        double started = herd_now();
        reading now = w->next.cx ? w->next : start_reading(w, iteration, jobs.v[i]);
        w->next = i + 1 < jobs.n ? start_reading(w, iteration, jobs.v[i + 1])
                  : ahead.n      ? start_reading(w, iteration + 1, ahead.v[0])
                                 : (reading){0};
        run_job(w, now, &w->results.v[i], started);
        herd_ctx_free(now.cx);
    }
}

static void average(worker *w, const herd_msg *order) {
    herd_ctx *cx = order->cx;
    double started = herd_now();
    int next = herd_msg_int(order, "iteration") + 1;
    herd_ints jobs = herd_msg_ints(cx, order, "job"), ranks = herd_msg_ints(cx, order, "rank");
    herd_contribution *contributions = HERD_NEW(cx, herd_contribution, jobs.n);
    for (int i = 0; i < jobs.n; i++) {
        contributions[i].rank = ranks.v[i];
        HERD_EACH (own, w->results)
            if (own->job == jobs.v[i])
                contributions[i].model = own->model;
    }
    herd_average(w->averager, contributions, jobs.n, w->mean);
    herd_snapshot_put(w->mean, w->device_net, 1);
    herd_device_net_download_stats(w->device_net);
    if (next < w->schedule->iterations.n)
        w->shrink = herd_schedule_shrink(w->schedule, next, w->net);
    herd_msg *m = herd_msg_new(cx, "averaged");
    herd_msg_put_number(m, "seconds", herd_now() - started);
    herd_msg_put_number(
        m, "stalled",
        w->checkpointer ? herd_checkpointer_save(w->checkpointer, next, w->device_net) : 0);
    answer(w, m);
}

static void sum_posteriors(const worker *w, const herd_msg *order) {
    herd_ints jobs = herd_msg_ints(order->cx, order, "job");
    HERD_EACH (job, jobs) {
        herd_ctx *cx = herd_ctx_new(w->cx);
        herd_dvec sums = herd_sum_posteriors(cx, w->schedule, w->dev, *job);
        herd_text text = herd_text_new(cx);
        for (int i = 0; i < sums.n; i++)
            herd_text_printf(&text, "%s%.9g", i ? " " : "", sums.v[i]);
        herd_msg *m = herd_msg_new(cx, "summed");
        herd_msg_put_number(m, "job", *job);
        herd_msg_put(m, "sums", text.v);
        answer(w, m);
        herd_ctx_free(cx);
    }
}

static void handle_order(worker *w, const herd_msg *order) {
    if (herd_msg_is(order, "load")) {
        load(w, order);
    } else if (herd_msg_is(order, "train")) {
        train(w, order);
    } else if (herd_msg_is(order, "average")) {
        average(w, order);
    } else if (herd_msg_is(order, "sum")) {
        sum_posteriors(w, order);
    } else if (herd_msg_is(order, "drain")) {
        herd_checkpointer_drain(w->checkpointer);
        answer(w, &(herd_msg){.type = "drained"});
    } else {
        herd_write_last_model(w->cx, w->schedule, w->dev, w->checkpointer);
        answer(w, &(herd_msg){.type = "combined"});
    }
}

void herd_work(herd_ctx *cx, const herd_schedule *schedule, herd_rank_info rank_info) {
    worker w = {.cx = cx, .schedule = schedule, .rank_info = rank_info};
    while (!herd_error(cx)) {
        herd_ctx *own = herd_ctx_new(NULL);
        handle_order(&w, herd_member_next(rank_info.member, own));
        herd_ctx_free(own);
    }
}
