#include "steps/train/checkpoint.h"

#include <stdio.h>

#include "model/info.h"
#include "os/work_queue.h"
#include "steps/config/egs_dir.h"
#include "steps/config/shell_utils.h"
#include "steps/train/task_log.h"
#include "train/combine.h"

enum { FIRST_SPARES = 2, MOST_SPARES = 8, LARGEST_MINIBATCH = 64 };
static const char *const sets[] = {"train", "valid"};

/* Room on the device for a checkpoint that waits for the thread. */
typedef struct {
    herd_snapshot *model, *buffers[HERD_OUTER_BUFFERS];
    _Atomic bool taken;
} spare;

struct herd_checkpointer {
    herd_ctx *owner, *memory;
    const herd_schedule *schedule;
    herd_member *member;
    herd_work_queue *work_queue;
    spare spares[MOST_SPARES];
    int spare_count;
    _Atomic int newest; /* The last iteration that was given to the thread. */

    /* Only the thread uses the rest. */
    herd_ctx *cx;
    herd_am am;      /* Its net is the evaluator's, in test mode. */
    bool *modes;     /* Each component's test mode in the files that are written. */
    herd_nnet *last; /* The model before, or NULL. */
    herd_objective *objective;
    herd_evaluator *evaluator;
    double resting_until; /* Writing models takes at most half of a busy thread's time. */
    herd_batches batches[HERD_LEN(sets)];
};

/* An item of the thread's queue. */
typedef struct {
    herd_checkpointer *s;
    int iteration;
    const char *name;
    spare *spare;
} task;

static herd_device_net *device_net_of(const herd_checkpointer *s) {
    return herd_engine_device_net(herd_evaluator_engine(s->evaluator));
}

static void set_modes(herd_checkpointer *s, bool testing) {
    for (int i = 0; i < s->am.net->components.n; i++)
        s->am.net->components.v[i]->test_mode = s->modes[i];
    if (testing)
        herd_nnet_set_test_mode(s->am.net, HERD_BATCH_NORM | HERD_RANDOM, true);
}

static void score(herd_checkpointer *s, const char *label) {
    const herd_train_options *opt = s->schedule->options;
    for (int i = 0; i < HERD_LEN(sets) && !herd_error(s->cx); i++) {
        herd_ctx *cx = herd_ctx_new(s->cx);
        herd_task_log(cx, opt, herd_format(cx, "compute_prob_%s.%s", sets[i], label),
                      "compute-prob", herd_format(cx, "model %s on %s_diagnostic", label, sets[i]));
        herd_scores scores = herd_evaluate_batches(s->evaluator, cx, s->batches[i]);
        if (opt->driver == HERD_CHAIN)
            herd_log_chain_scores(cx, scores);
        else
            herd_log_frame_scores(s->am.net, scores, true);
        s->objective->report(s->objective);
        herd_ctx_free(cx);
    }
}

static void show_progress(herd_checkpointer *s, int iteration) {
    herd_ctx *cx = herd_ctx_new(s->cx);
    if (s->last) {
        herd_task_log(cx, s->schedule->options, herd_format(cx, "progress.%d", iteration),
                      "show-progress",
                      herd_format(cx, "models %d and %d", iteration - 1, iteration));
        dprintf(herd_logging.fd, "%s", herd_nnet_info(cx, s->am.net));
        herd_log_progress(cx, s->last, s->am.net);
        herd_ctx_free(s->last->cx);
    }
    herd_ctx_free(cx);
    s->last = herd_nnet_copy(herd_ctx_new(s->cx), s->am.net);
}

static void log_diagnostics(herd_checkpointer *s, herd_ctx *own, int iteration) {
    if (iteration < s->schedule->iterations.n && !herd_error(s->cx)) {
        show_progress(s, iteration);
        set_modes(s, true);
        herd_device_net_upload_settings(device_net_of(s));
        score(s, herd_format(own, "%d", iteration));
    }
    if (herd_error(s->cx))
        herd_member_quit(s->member, HERD_WORKER_FAILED, herd_error(s->cx));
}

static void start(herd_ctx *own, void *arg) {
    const task *c = arg;
    herd_checkpointer *s = c->s;
    const herd_train_options *opt = s->schedule->options;
    herd_job_settings settings = herd_job_settings_at(s->cx, s->schedule, 0);
    herd_dev *dev = herd_dev_sibling(s->cx, s->spares[0].model->dev);
    s->am = herd_am_load_any(s->cx, herd_model_path(own, opt, c->iteration));
    const char *before = herd_model_path(own, opt, c->iteration - 1);
    if (herd_exists(before))
        s->last = herd_nnet_load(herd_ctx_new(s->cx), before);
    s->modes = HERD_NEW(s->cx, bool, s->am.net->components.n);
    for (int i = 0; i < s->am.net->components.n; i++)
        s->modes[i] = s->am.net->components.v[i]->test_mode;
    for (int i = 0; i < HERD_LEN(sets); i++)
        s->batches[i] = herd_batches_load(herd_diagnostic_egs(
            s->cx, opt, herd_format(own, "%s_diagnostic", sets[i]), LARGEST_MINIBATCH));
    if (!herd_error(s->cx)) {
        set_modes(s, true);
        s->objective = herd_run_objective(s->cx, opt, dev, &settings.chain, opt->per_class);
        s->evaluator = herd_evaluator_new(s->cx, dev, s->am.net, s->objective, HERD_FOR_OUTPUTS);
        set_modes(s, false);
    }
    log_diagnostics(s, own, c->iteration);
}

static void download(herd_checkpointer *s, const herd_snapshot *snapshot) {
    herd_snapshot_put(snapshot, device_net_of(s), 1);
    herd_device_net_download(device_net_of(s));
}

/* The outer buffers are written first, so that a model on the disk always has them. */
static void write_buffers(herd_checkpointer *s, herd_ctx *cx, const task *c) {
    for (herd_outer_buffer b = 0; b < HERD_OUTER_BUFFERS; b++) {
        if (!c->spare->buffers[b])
            continue;
        herd_snapshot with_stats = *c->spare->model;
        with_stats.params = c->spare->buffers[b]->params;
        download(s, &with_stats);
        herd_nnet_save(cx, s->am.net,
                       herd_outer_buffer_path(cx, s->schedule->options, b, c->iteration), true);
    }
}

static void save(herd_ctx *own, void *arg) {
    const task *c = arg;
    herd_checkpointer *s = c->s;
    const herd_train_options *opt = s->schedule->options;
    double began = herd_now();
    bool writes = c->iteration == s->newest || began >= s->resting_until ||
                  herd_schedule_keeps_model(s->schedule, c->iteration);
    herd_ctx *cx = herd_ctx_new(s->cx);
    set_modes(s, false);
    herd_schedule_tune(s->schedule, c->iteration - 1, s->am.net);
    if (writes)
        write_buffers(s, cx, c);
    download(s, c->spare->model);
    c->spare->taken = false;
    if (writes) {
        herd_save_run_model(cx, opt, &s->am, herd_model_path(cx, opt, c->iteration));
        s->resting_until = 2 * herd_now() - began;
    }
    herd_ctx_free(cx);
    herd_msg *saved = herd_msg_new(own, "saved");
    herd_msg_put_number(saved, "stage", c->iteration);
    if (writes && !herd_error(s->cx))
        herd_member_send(s->member, saved);
    log_diagnostics(s, own, c->iteration);
}

static void score_file(herd_ctx *own, void *arg) {
    const task *c = arg;
    herd_checkpointer *s = c->s;
    herd_ctx *cx = herd_ctx_new(s->cx);
    const herd_nnet *net = herd_nnet_load(cx, herd_model_named(own, s->schedule->options, c->name));
    set_modes(s, false);
    herd_nnet_scale(s->am.net, 0);
    herd_nnet_add(s->am.net, 1, net);
    herd_ctx_free(cx);
    set_modes(s, true);
    herd_device_net_upload(device_net_of(s));
    score(s, c->name);
    log_diagnostics(s, own, INT32_MAX);
}

static void enqueue(task c, void (*run)(herd_ctx *, void *)) {
    herd_ctx *own = herd_ctx_new(NULL);
    c.name = c.name ? herd_strdup(own, c.name) : NULL;
    herd_work_queue_add(c.s->work_queue, own, run, herd_memdup(own, &c, sizeof c));
}

herd_checkpointer *herd_checkpointer_new(herd_ctx *cx, const herd_schedule *schedule,
                                         herd_member *member, int iteration,
                                         const herd_device_net *device_net) {
    herd_checkpointer *s = HERD_NEW(cx, herd_checkpointer, 1);
    *s = (herd_checkpointer){
        .owner = cx, .schedule = schedule, .member = member, .cx = herd_ctx_apart(cx)};
    s->memory = herd_ctx_new(cx); /* Made first, so that it outlives the thread. */
    while (s->spare_count < FIRST_SPARES)
        s->spares[s->spare_count++].model = herd_snapshot_new(s->memory, device_net);
    s->work_queue = herd_work_queue_new(cx);
    enqueue((task){s, .iteration = iteration}, start);
    return s;
}

/* Makes more spares while the device has ample room, and otherwise waits for one. */
static spare *free_spare(herd_checkpointer *s, const herd_device_net *device_net) {
    enum { AMPLE = 16 };
    size_t size = herd_snapshot_floats(s->spares[0].model) * sizeof(float);
    for (int left = s->spare_count; !herd_error(s->owner); left = HERD_MAX(left - 1, 0)) {
        for (int i = 0; i < s->spare_count; i++)
            if (!s->spares[i].taken)
                return &s->spares[i];
        if (s->spare_count < MOST_SPARES && device_net->dev->room(device_net->dev) > AMPLE * size)
            s->spares[s->spare_count++].model = herd_snapshot_new(s->memory, device_net);
        else
            herd_work_queue_wait(s->work_queue, s->owner, left);
    }
    return NULL;
}

double herd_checkpointer_save(herd_checkpointer *s, int iteration,
                              const herd_device_net *device_net, const herd_outer_update *outer) {
    double before = herd_now();
    spare *room = free_spare(s, device_net);
    double waited = herd_now() - before;
    for (herd_outer_buffer b = 0; room && b < HERD_OUTER_BUFFERS; b++) {
        if (outer->buffers[b] && !room->buffers[b])
            room->buffers[b] = herd_snapshot_like(s->memory, room->model);
        if (outer->buffers[b])
            herd_snapshot_mix_params(room->buffers[b], 1, outer->buffers[b], 0, outer->buffers[b]);
    }
    if (herd_error(s->owner))
        return waited;
    herd_snapshot_take(room->model, device_net);
    room->taken = true;
    s->newest = iteration;
    if (!herd_error(s->owner))
        enqueue((task){s, .iteration = iteration, .spare = room}, save);
    return waited;
}

void herd_checkpointer_score(herd_checkpointer *s, const char *name) {
    if (!herd_error(s->owner))
        enqueue((task){s, .name = name}, score_file);
}

void herd_checkpointer_drain(herd_checkpointer *s) {
    herd_work_queue_wait(s->work_queue, s->owner, 0);
}

static void release(herd_ctx *own, void *arg) {
    (void)own;
    const herd_checkpointer *s = ((const task *)arg)->s;
    if (s->evaluator)
        herd_engine_release(herd_evaluator_engine(s->evaluator));
}

void herd_checkpointer_release(herd_checkpointer *s) {
    enqueue((task){.s = s}, release);
    herd_checkpointer_drain(s);
}
