#include "steps/train/worker.h"

#include "io/cache.h"
#include "os/progress_counter.h"
#include "steps/config/egs_dir.h"
#include "steps/train/finalize.h"
#include "steps/train/job_runner.h"
#include "steps/train/protocol.h"

typedef struct {
    herd_ctx *cx;
    const herd_schedule *schedule;
    herd_rank_info rank_info;
    herd_dev *dev;
    herd_nnet *net;
    herd_job_runner *runner;
    herd_snapshot *mean; /* The model that the next iteration starts from. */
    double shrink;       /* What the next iteration scales that model by. */
    herd_averager *averager;
    herd_outer_update outer;
    herd_checkpointer *checkpointer; /* NULL except in rank 0. */
} worker;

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

/* What training needs is not known until after the first iteration, whose minibatches are halved.
 * Until then, a card with less room than this is taken to be full. */
static bool is_small(herd_dev *dev) {
    return dev->card != HERD_NO_CARD && herd_dev_room(dev) + dev->bytes < (size_t)16 << 30;
}

static void start_checkpointer(worker *w, int iteration) {
    w->checkpointer = herd_checkpointer_new(w->cx, w->schedule, w->rank_info.member, iteration,
                                            herd_job_runner_device_net(w->runner));
    if (is_small(w->dev))
        herd_checkpointer_release(w->checkpointer);
}

/* Returns the seconds for which training had to wait. If the device has no room for training and
 * diagnostics at once, they take turns. */
static double save_checkpoint(worker *w, int iteration) {
    herd_engine *engine = herd_job_runner_engine(w->runner);
    bool in_turn = herd_engine_fills_device(engine) || (iteration == 1 && is_small(w->dev));
    double before = herd_now();
    if (in_turn)
        herd_engine_release(engine);
    double waited = herd_checkpointer_save(w->checkpointer, iteration,
                                           herd_engine_device_net(engine), &w->outer);
    if (!in_turn)
        return waited;
    herd_checkpointer_release(w->checkpointer);
    return herd_now() - before;
}

/* For the combination or the priors: frees the memory of all other steps, and opens a device that
 * is not in the trainer's FP16. NULL on failure. */
static herd_dev *device_after_training(const worker *w, herd_ctx *cx) {
    herd_engine_release(herd_job_runner_engine(w->runner));
    if (w->checkpointer)
        herd_checkpointer_release(w->checkpointer);
    return herd_dev_sibling(cx, w->dev);
}

static void load(worker *w, const herd_msg *order) {
    herd_ctx *cx = w->cx;
    const herd_schedule *s = w->schedule;
    open_device(w, order);
    int iteration = HERD_MIN(herd_msg_int(order, "stage"), s->iterations.n);
    const char *model = herd_model_path(cx, s->options, iteration);
    w->net = herd_nnet_load(cx, model);
    if (s->options->driver != HERD_CHAIN) /* As the nnet3-copy in those drivers' jobs does. */
        herd_nnet_set_test_mode(w->net, HERD_BATCH_NORM, false);
    if (herd_error(cx) || !(w->runner = herd_job_runner_new(cx, s, w->rank_info, w->dev, w->net)))
        return;
    const herd_device_net *device_net = herd_job_runner_device_net(w->runner);
    w->mean = herd_snapshot_new(cx, device_net);
    herd_snapshot_take(w->mean, device_net);
    w->shrink = iteration < s->iterations.n ? herd_schedule_shrink(s, iteration, w->net) : 1;
    w->outer = herd_outer_update_new(cx, s, iteration, w->mean, w->rank_info.rank == 0);
    w->averager = herd_averager_open(cx, w->rank_info, w->mean);
    if (w->rank_info.rank == 0 && !herd_error(cx))
        start_checkpointer(w, iteration);
    herd_msg *ready = herd_msg_new(cx, "ready");
    herd_msg_put(ready, "transport", herd_error(cx) ? "" : herd_averager_describe(w->averager));
    herd_msg_put_number(ready, "on-gpu", w->dev->card != HERD_NO_CARD);
    herd_job_runner_describe(w->runner, ready);
    if (herd_msg_int(order, "list-cache"))
        list_cache(w, ready);
    answer(w, ready);
}

static void average(worker *w, const herd_msg *order) {
    herd_ctx *cx = order->cx;
    double started = herd_now();
    int next = herd_msg_int(order, "iteration") + 1;
    herd_ints jobs = herd_msg_ints(cx, order, "job"), ranks = herd_msg_ints(cx, order, "rank");
    herd_contribution *contributions = HERD_NEW(cx, herd_contribution, jobs.n);
    for (int i = 0; i < jobs.n; i++)
        contributions[i] =
            (herd_contribution){ranks.v[i], herd_job_runner_result(w->runner, jobs.v[i])};
    herd_outer_update_begin(&w->outer, w->mean);
    if (herd_msg_int(order, "bf16"))
        herd_average_changes(w->averager, contributions, jobs.n, w->mean);
    else
        herd_average(w->averager, contributions, jobs.n, w->mean);
    herd_outer_update_apply(&w->outer, next - 1, w->shrink, w->mean);
    herd_device_net *device_net = herd_job_runner_device_net(w->runner);
    herd_snapshot_put(w->mean, device_net, 1);
    herd_device_net_download_stats(device_net);
    if (next < w->schedule->iterations.n)
        w->shrink = herd_schedule_shrink(w->schedule, next, w->net);
    herd_msg *m = herd_msg_new(cx, "averaged");
    herd_msg_put_number(m, "seconds", herd_now() - started);
    herd_msg_put_number(m, "stalled", w->checkpointer ? save_checkpoint(w, next) : 0);
    answer(w, m);
}

static void sum_posteriors(const worker *w, const herd_msg *order) {
    herd_ints jobs = herd_msg_ints(order->cx, order, "job");
    herd_ctx *device_cx = herd_ctx_new(w->cx);
    herd_dev *dev = device_after_training(w, device_cx);
    for (const int *job = jobs.v; dev && job < jobs.v + jobs.n; job++) {
        herd_ctx *cx = herd_ctx_new(w->cx);
        herd_dvec sums = herd_sum_posteriors(cx, w->schedule, dev, *job);
        herd_text text = herd_text_new(cx);
        for (int i = 0; i < sums.n; i++)
            herd_text_printf(&text, "%s%.9g", i ? " " : "", sums.v[i]);
        herd_msg *m = herd_msg_new(cx, "summed");
        herd_msg_put_number(m, "job", *job);
        herd_msg_put(m, "sums", text.v);
        answer(w, m);
        herd_ctx_free(cx);
    }
    herd_ctx_free(device_cx);
}

static void combine(const worker *w) {
    herd_ctx *cx = herd_ctx_new(w->cx);
    herd_dev *dev = device_after_training(w, cx);
    if (dev)
        herd_write_last_model(cx, w->schedule, dev, w->checkpointer);
    herd_ctx_free(cx);
    answer(w, &(herd_msg){.type = "combined"});
}

static void handle_order(worker *w, const herd_msg *order) {
    if (herd_msg_is(order, "load")) {
        load(w, order);
    } else if (herd_msg_is(order, "train")) {
        herd_job_runner_train(w->runner, order, w->mean, w->shrink);
    } else if (herd_msg_is(order, "average")) {
        average(w, order);
    } else if (herd_msg_is(order, "sum")) {
        sum_posteriors(w, order);
    } else if (herd_msg_is(order, "drain")) {
        herd_job_runner_drain(w->runner);
        if (w->checkpointer)
            herd_checkpointer_drain(w->checkpointer);
        answer(w, &(herd_msg){.type = "drained"});
    } else {
        combine(w);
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
