#include "train/trainer.h"

#include <inttypes.h>
#include <limits.h>

#include "train/device_options.h"
#include "train/objective_log.h"
#include "train/overflow.h"

struct herd_trainer {
    herd_ctx *cx, *job_cx;
    herd_engine *engine;
    herd_objective *objective;
    herd_overflow_guard *guard;
    bool keeps_update; /* The pending update outlives a step. */
    bool fresh;
    int accumulated; /* The minibatches that wait for an update. */
    herd_train_settings settings;
    herd_objective_log objective_log;
    herd_job_result job;
    double began;
};

herd_train_settings herd_train_defaults(void) {
    return (herd_train_settings){.min_deriv_time = INT_MIN,
                                 .max_deriv_time = INT_MAX,
                                 .max_deriv_time_relative = INT_MAX,
                                 .store_stats = true,
                                 .max_param_change = 2,
                                 .l2_factor = 1,
                                 .batchnorm_stats_scale = 0.8F,
                                 .backstitch_interval = 1,
                                 .accumulate = 1,
                                 .print_interval = 100,
                                 .zero_stats = true};
}

herd_opt herd_trainer_flags(herd_ctx *cx, herd_train_settings *s) {
    const herd_opt opts[] = {
        HERD_OPT("momentum", &s->momentum, "the share of each update that is kept for the next"),
        HERD_OPT("accumulate", &s->accumulate, "the minibatches whose gradients make one update"),
        HERD_OPT("max-param-change", &s->max_param_change,
                 "the largest norm of one minibatch's change to the model; 0 for no limit"),
        HERD_OPT("l2-regularize-factor", &s->l2_factor,
                 "multiplies every component's l2-regularize; 1/N for one of N averaged jobs"),
        HERD_OPT("backstitch-training-scale", &s->backstitch_scale,
                 "the size of the step back that precedes a step; 0 for none"),
        HERD_OPT("backstitch-training-interval", &s->backstitch_interval,
                 "backstitch one minibatch in this many"),
        HERD_OPT("batchnorm-stats-scale", &s->batchnorm_stats_scale,
                 "multiplies BatchNorm's statistics after each minibatch"),
        HERD_OPT("store-component-stats", &s->store_stats, "gather statistics of activations"),
        HERD_OPT("zero-component-stats", &s->zero_stats, "clear the model's statistics first"),
        HERD_OPT("optimization.min-deriv-time", &s->min_deriv_time,
                 "drop derivatives before this frame"),
        HERD_OPT("optimization.max-deriv-time", &s->max_deriv_time,
                 "drop derivatives after this frame"),
        HERD_OPT("optimization.max-deriv-time-relative", &s->max_deriv_time_relative,
                 "drop derivatives this many frames after the last output frame"),
        HERD_OPT("print-interval", &s->print_interval, "minibatches between lines of progress"),
        HERD_OPT("srand", &s->seed, "seed for dropout, self-repair and sampling"),
        HERD_IGNORED("read-cache", const char *),
        HERD_IGNORED("write-cache", const char *),
        HERD_IGNORED("binary-write-cache", bool),
    };
    return HERD_GROUP_OF(cx, opts);
}

static bool keeps_update(const herd_train_settings *s) {
    return s->momentum != 0 || s->accumulate > 1;
}

static void check(herd_trainer *t, const herd_train_settings *s) {
    if (!(s->momentum >= 0 && s->momentum < 1))
        herd_fail(t->cx, "--momentum is %g, but must be at least 0 and less than 1", s->momentum);
    if (t->keeps_update != keeps_update(s))
        herd_fail(t->cx, "momentum and accumulation cannot be turned on or off between jobs");
    if (s->accumulate < 1)
        herd_fail(t->cx, "--accumulate is %d, but must be positive", s->accumulate);
    if (s->backstitch_scale > 0 && s->accumulate > 1)
        herd_fail(t->cx, "--backstitch-training-scale needs --accumulate=1");
    if (!(s->max_param_change >= 0 && s->backstitch_scale >= 0))
        herd_fail(t->cx, "--max-param-change and --backstitch-training-scale must not be negative");
    if (!(s->batchnorm_stats_scale >= 0 && s->batchnorm_stats_scale <= 1))
        herd_fail(t->cx, "--batchnorm-stats-scale must be from 0 to 1");
    if (s->backstitch_interval < 1 || s->print_interval < 1)
        herd_fail(t->cx, "--backstitch-training-interval and --print-interval must be positive");
    if (s->backstitch_scale > 0 && s->momentum != 0)
        herd_fail(t->cx, "--backstitch-training-scale needs --momentum=0");
    if (s->min_deriv_time > s->max_deriv_time)
        herd_fail(t->cx, "--optimization.min-deriv-time is after --optimization.max-deriv-time");
}

/* A tag is twice the minibatch's number, plus 1 for the second pass of a backstitch. */
static void on_result(void *arg, const herd_result *result) {
    herd_trainer *t = arg;
    herd_overflow_guard_note(t->guard, result);
    if (t->job.divergence || result->overflowed)
        return;
    herd_objective_log_note(&t->objective_log, result->tag / 2,
                            result->tag % 2 ? "_backstitch" : "", result);
    t->job.divergence = herd_error(t->job_cx);
    if (t->job.divergence && !t->settings.may_diverge)
        herd_fail(t->cx, "%s", t->job.divergence);
}

static void free_job(void *trainer) {
    herd_trainer *t = trainer;
    if (t->job_cx)
        herd_ctx_free(t->job_cx);
}

herd_trainer *herd_trainer_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                               herd_objective *objective, const herd_train_settings *settings) {
    herd_trainer *t = HERD_NEW(cx, herd_trainer, 1);
    *t = (herd_trainer){.cx = cx,
                        .objective = objective,
                        .guard = herd_overflow_guard_new(cx, dev),
                        .keeps_update = keeps_update(settings),
                        .fresh = true};
    check(t, settings);
    herd_defer(cx, free_job, t);
    t->engine = herd_engine_new(
        cx, dev, net,
        (herd_engine_settings){.purpose = HERD_FOR_TRAINING,
                               .objective = objective,
                               .on_result = on_result,
                               .arg = t,
                               .mode = settings->mode,
                               .unfused = settings->unfused,
                               .momentum = t->keeps_update,
                               .no_statistics = !settings->store_stats,
                               .limits_times = true,
                               .min_deriv_time = settings->min_deriv_time,
                               .max_deriv_time = settings->max_deriv_time,
                               .max_deriv_time_relative = settings->max_deriv_time_relative});
    return t;
}

herd_engine *herd_trainer_engine(const herd_trainer *t) {
    return t->engine;
}

void herd_trainer_begin(herd_trainer *t, const herd_train_settings *settings, double started) {
    herd_device_net *device_net = herd_engine_device_net(t->engine);
    check(t, settings);
    free_job(t);
    t->job_cx = herd_ctx_new(NULL);
    t->settings = *settings;
    t->objective_log = herd_objective_log_new(t->job_cx, device_net->net, settings->print_interval);
    if (!t->fresh)
        herd_device_net_restart(device_net);
    if (settings->zero_stats)
        herd_device_net_zero_stats(device_net);
    const herd_dev *dev = device_net->dev;
    if (dev->card != HERD_NO_CARD)
        HERD_LOG("Training in %s on the %s.", herd_precision_name(dev->precision), dev->name);
    t->fresh = false;
    t->accumulated = 0;
    t->began = herd_now();
    t->job = (herd_job_result){.startup = t->began - started};
}

const herd_batch *herd_trainer_next(herd_trainer *t, herd_loader *loader) {
    herd_overflow_guard_hold(t->guard, t->engine, loader);
    double before = herd_now();
    const herd_batch *batch =
        herd_error(t->cx) || t->job.divergence ? NULL : herd_loader_next(loader);
    t->job.input += herd_now() - before;
    return batch;
}

static uint32_t job_key(const herd_train_settings *s) {
    return herd_hash((uint32_t)s->seed + 1);
}

/* For a step that ends with an update. */
static herd_control control_for(const herd_train_settings *s, int64_t number, int sequences) {
    return (herd_control){.seed = herd_hash(job_key(s) + (uint32_t)number),
                          .forced_draw = s->forced_draw,
                          .step = 1 - s->momentum,
                          .limit_scale = 1,
                          .max_change = s->max_param_change,
                          .momentum = s->momentum,
                          .l2 = s->l2_factor * (float)sequences,
                          .decay = s->batchnorm_stats_scale,
                          .constrain = true};
}

void herd_trainer_step(herd_trainer *t, const herd_batch *batch) {
    if (herd_error(t->cx))
        return;
    const herd_train_settings *s = &t->settings;
    int64_t number = t->job.minibatches++;
    herd_step_request request = {.batch = batch,
                                 .control = control_for(s, number, batch->sequences),
                                 .tag = 2 * number,
                                 .number = number};
    herd_control *control = &request.control;
    t->accumulated = (t->accumulated + 1) % s->accumulate;
    if (t->accumulated) {
        control->step = 0;
        control->momentum = control->decay = 1;
        control->constrain = false;
    }
    float alpha = s->backstitch_scale;
    if (alpha > 0 && (number + job_key(s)) % s->backstitch_interval == 0) {
        herd_step_request back = request;
        back.control.step = -alpha;
        back.control.limit_scale = alpha;
        back.control.l2 = 0;
        back.control.decay = 1;
        back.frozen = true;
        herd_overflow_guard_run(t->guard, t->engine, back);
        control->step = control->limit_scale = 1 + alpha;
        control->l2 /= 1 + alpha;
        control->constrain = false;
        request.tag++;
    }
    herd_overflow_guard_run(t->guard, t->engine, request);
}

void herd_trainer_flush(herd_trainer *t) {
    herd_overflow_guard_drain(t->guard, t->engine);
    int64_t last = t->job.minibatches - 1;
    if (t->accumulated && !t->job.divergence)
        herd_engine_update(t->engine, control_for(&t->settings, last, 0), 2 * last);
    t->accumulated = 0;
    herd_engine_drain(t->engine);
}

herd_scores *herd_trainer_totals(herd_trainer *t) {
    herd_trainer_flush(t);
    return &t->objective_log.totals;
}

static herd_job_result sum_up(herd_trainer *t) {
    t->job.compute = herd_now() - t->began - t->job.input;
    t->job.scores = t->objective_log.totals;
    t->job.frames = t->job.scores.n ? t->job.scores.v[0].weight : 0;
    return t->job;
}

/* Anything that lasts from one step of a job to the next belongs here. */
static void image_job(herd_trainer *t, herd_state_image *image) {
    HERD_IMAGE_VALUE(image, t->job.minibatches);
    HERD_IMAGE_VALUE(image, t->accumulated);
    herd_image_text(image, t->job_cx, &t->job.divergence);
    herd_objective_log_image(&t->objective_log, image);
    herd_device_net_image(herd_engine_device_net(t->engine), t->keeps_update, image);
}

herd_job_result herd_trainer_save(herd_trainer *t, herd_state_image *image) {
    herd_overflow_guard_drain(t->guard, t->engine);
    herd_engine_drain(t->engine);
    herd_job_result job = sum_up(t);
    if (t->objective->report)
        t->objective->report(t->objective);
    image_job(t, image);
    return job;
}

herd_job_result herd_trainer_restore(herd_trainer *t, herd_state_image *image) {
    image_job(t, image);
    t->job.startup += herd_now() - t->began;
    t->began = herd_now();
    return sum_up(t);
}

size_t herd_trainer_state_size(const herd_trainer *t) {
    herd_device_net *device_net = herd_engine_device_net(t->engine);
    herd_state_image image = {.dev = device_net->dev, .use = HERD_IMAGE_MEASURING};
    herd_device_net_image(device_net, t->keeps_update, &image);
    return image.used;
}

herd_job_result herd_trainer_end(herd_trainer *t) {
    herd_trainer_flush(t);
    sum_up(t);
    if (herd_error(t->cx) || t->job.divergence)
        return t->job;
    herd_objective_log_close(&t->objective_log);
    if (t->objective->report)
        t->objective->report(t->objective);
    return t->job;
}

herd_job_result herd_trainer_run(herd_trainer *t, const herd_train_settings *settings,
                                 herd_loader *loader, double started) {
    herd_trainer_begin(t, settings, started);
    for (const herd_batch *batch; (batch = herd_trainer_next(t, loader));)
        herd_trainer_step(t, batch);
    return herd_trainer_end(t);
}

void herd_log_job_speed(const herd_job_result *job) {
    double total = job->startup + job->input + job->compute;
    HERD_LOG("Trained on %" PRId64 " minibatches in %.3f s, at %.0f frames per second: "
             "start-up %.3f s, waiting for input %.3f s, compute %.3f s.",
             job->minibatches, total, job->frames / total, job->startup, job->input, job->compute);
}
