#include "train/engine.h"

#include <limits.h>

#include "program/loss_scale.h"
#include "train/step_plan.h"

enum { MOST_PLANS = 64 };
/* The kernels in the graphs of training and of other work: about 80 and 15 MB on the host. */
enum { TRAINING_KERNELS = 5000, OTHER_KERNELS = 1000 };

/* A shape of minibatch, and where a plan finds its input frames in it. */
typedef struct {
    herd_ints key;
    herd_ints *frames; /* For each port. */
} known_shape;

/* The program for shapes that differ only in input frames that it does not use, or by a shift in
 * time that it does not notice. Chain examples have such frames, and each job shifts them. */
typedef struct {
    herd_engine *e;
    herd_ctx *cx;
    herd_ints used_key;
    HERD_LIST(known_shape) shapes;
    int64_t last_used;
    herd_step_plan step;
    herd_loaded *loaded;
    herd_scores scores;
} cached_plan;

struct herd_engine {
    herd_ctx *cx;
    herd_step_planner planner;
    herd_executor *executor;
    cached_plan *plans[MOST_PLANS];
    int64_t uses;
    herd_ints key;
    const char *model, *examples;
    cached_plan *current;
    const herd_ints *frames; /* Those of the current shape. */
    void *inbox;
    bool told_of_recomputation;
};

int herd_scores_add(herd_ctx *cx, herd_scores *totals, herd_score score) {
    int i = 0;
    while (i < totals->n && strcmp(totals->v[i].name, score.name) != 0)
        i++;
    if (i == totals->n)
        HERD_PUSH(cx, *totals)->name = herd_strdup(cx, score.name);
    herd_score *total = &totals->v[i];
    total->objective += score.objective;
    total->weight += score.weight;
    total->penalty += score.penalty;
    total->correct += score.correct;
    total->labelled += score.labelled;
    return i;
}

static void close_engine(void *arg) {
    herd_engine *e = arg;
    herd_dev *dev = e->planner.device_net->dev;
    for (int slot = 0; slot < HERD_SLOTS; slot++)
        dev->wait(dev, slot);
    for (int i = 0; i < MOST_PLANS; i++)
        if (e->plans[i])
            herd_ctx_free(e->plans[i]->cx);
}

herd_engine *herd_engine_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                             herd_engine_settings settings) {
    herd_engine *e = HERD_NEW(cx, herd_engine, 1);
    if (!settings.limits_times) {
        settings.min_deriv_time = INT_MIN;
        settings.max_deriv_time = settings.max_deriv_time_relative = INT_MAX;
    }
    e->planner.settings = settings;
    e->planner.device_net = herd_device_net_new(cx, dev, net, settings.purpose);
    size_t kernels = settings.purpose == HERD_FOR_TRAINING ? TRAINING_KERNELS : OTHER_KERNELS;
    e->executor = herd_executor_new(cx, dev, settings.mode, kernels);
    e->cx = herd_ctx_new(cx);
    herd_defer(cx, close_engine, e);
    return e;
}

herd_device_net *herd_engine_device_net(const herd_engine *e) {
    return e->planner.device_net;
}

void herd_engine_name_sources(herd_engine *e, const char *model, const char *examples) {
    e->model = model;
    e->examples = examples;
}

static size_t megabytes(size_t bytes) {
    return (bytes + (1 << 20) - 1) >> 20;
}

static void fail_for_room(herd_engine *e, const herd_batch *batch, const herd_program *p) {
    int largest = batch ? herd_largest_minibatch(e->cx, &e->planner, batch, p->room) : 0;
    const herd_dev *dev = p->dev;
    herd_fail(e->cx,
              "not enough %smemory: a step needs %zu MB beside the model, even with recomputation, "
              "and the %s has room for %zu MB%s. %s",
              dev->card == HERD_NO_CARD ? "" : "GPU ", megabytes(p->arena_size), dev->name,
              p->room >> 20, dev->limit ? " within --max-memory" : "",
              largest ? herd_format(e->cx,
                                    "The largest minibatch that fits has %d examples of this "
                                    "length, and this one has %d; --accumulate makes one update "
                                    "from several",
                                    largest, batch->sequences)
                      : "Not even one example fits");
}

static size_t live_bytes(const herd_program *p) {
    return p->inbox_size + p->outbox_size + p->live_peak;
}

static void report_memory(herd_engine *e, const herd_program *p) {
    HERD_VLOG(1, "A step has %d ops and an arena of %.3f MB, of which at most %.3f MB are live.",
              p->ops.n, (double)p->arena_size / (1 << 20), (double)live_bytes(p) / (1 << 20));
    if (p->recomputed && !e->told_of_recomputation)
        HERD_LOG("To fit in the %zu MB that there is room for, a step recomputes activations in %d "
                 "of its %d ops. That takes longer, and gives the same results.",
                 p->room >> 20, p->recomputed, p->ops.n);
    e->told_of_recomputation |= p->recomputed != 0;
}

static bool same_key(herd_ints a, herd_ints b) {
    return a.n == b.n && !memcmp(a.v, b.v, a.n * sizeof(int));
}

static herd_ints copy_of(herd_ctx *cx, herd_ints list) {
    return (herd_ints){herd_memdup(cx, list.v, list.n * sizeof(int)), list.n, list.n};
}

/* Makes `cached` serve the current shape, for which `step` was planned. */
static void add_shape(herd_engine *e, cached_plan *cached, const herd_step_plan *step) {
    herd_ints *frames = HERD_NEW(cached->cx, herd_ints, step->ports.n);
    for (int i = 0; i < step->ports.n; i++)
        frames[i] = copy_of(cached->cx, step->ports.v[i].input.frames);
    *HERD_PUSH(cached->cx, cached->shapes) = (known_shape){copy_of(cached->cx, e->key), frames};
    e->frames = frames;
}

/* The room may have shrunk since a plan was made, while the arena was released. */
static bool still_fits(const herd_engine *e, const cached_plan *cached) {
    size_t size = cached->step.program->arena_size;
    return size <= herd_executor_arena_size(e->executor) || size <= herd_executor_room(e->executor);
}

static bool repeats(const cached_plan *cached, const herd_step_plan *step, herd_ints used_key) {
    return same_key(cached->used_key, used_key) || herd_same_step_plan(&cached->step, step);
}

/* Where a new plan goes: in place of one that it repeats, or else in a free place, or else in place
 * of the one that has been unused for longest. */
static cached_plan **place_for(herd_engine *e, const herd_step_plan *step, herd_ints used_key) {
    cached_plan **stale = e->plans;
    for (cached_plan **cached = e->plans; cached < e->plans + MOST_PLANS; cached++) {
        if (!*cached || repeats(*cached, step, used_key))
            return cached;
        if ((*cached)->last_used < (*stale)->last_used)
            stale = cached;
    }
    return stale;
}

static cached_plan *plan_new_shape(herd_engine *e, const herd_batch *batch) {
    herd_ctx *cx = herd_ctx_new(e->cx);
    herd_step_plan step = herd_plan_step(cx, &e->planner, batch, herd_executor_room(e->executor));
    if (!herd_error(cx) && step.program->arena_size > step.program->room)
        fail_for_room(e, batch, step.program);
    if (herd_error(cx))
        return NULL;
    herd_ints used_key = herd_step_plan_used_key(cx, &e->planner, batch, &step);
    cached_plan **place = place_for(e, &step, used_key), *old = *place;
    if (old && repeats(old, &step, used_key) && still_fits(e, old)) {
        add_shape(e, old, &step);
        herd_ctx_free(cx);
        return old;
    }
    if (old) {
        herd_executor_drain(e->executor);
        herd_ctx_free(old->cx);
    }
    report_memory(e, step.program);
    cached_plan *cached = *place = HERD_NEW(cx, cached_plan, 1);
    *cached = (cached_plan){.e = e,
                            .cx = cx,
                            .used_key = used_key,
                            .step = step,
                            .loaded = herd_executor_load(e->executor, step.program)};
    add_shape(e, cached, &step);
    return cached;
}

static cached_plan *find_cached_plan(herd_engine *e, const herd_batch *batch) {
    for (int i = 0; i < MOST_PLANS && e->plans[i]; i++)
        HERD_EACH (shape, e->plans[i]->shapes)
            if (same_key(shape->key, e->key) && still_fits(e, e->plans[i])) {
                e->frames = shape->frames;
                return e->plans[i];
            }
    return plan_new_shape(e, batch);
}

bool herd_engine_begin(herd_engine *e, const herd_batch *shape) {
    if (herd_error(e->cx))
        return false;
    herd_step_plan_key(e->cx, &e->planner, shape, &e->key);
    if (!herd_error(e->cx))
        e->current = find_cached_plan(e, shape);
    if (herd_error(e->cx)) {
        if (shape && shape->key)
            herd_blame(e->cx, "minibatch %s", shape->key);
        if (e->model)
            herd_blame(e->cx, "%s, with the model %s", e->examples, e->model);
        return false;
    }
    e->current->last_used = ++e->uses;
    e->inbox = herd_executor_begin(e->executor, e->current->loaded);
    return e->inbox != NULL;
}

herd_mat herd_engine_input(const herd_engine *e, int io_index, herd_ints *frames) {
    herd_planned_input input = e->current->step.ports.v[io_index].input;
    *frames = e->frames[io_index];
    if (!input.rows.v)
        return (herd_mat){0};
    return (herd_mat){.v = herd_program_host(e->current->step.program, e->inbox, input.rows),
                      .rows = input.rows.rows,
                      .cols = input.rows.cols,
                      .stride = input.rows.stride};
}

static void collect(void *arg, int64_t tag, const void *outbox) {
    cached_plan *cached = arg;
    const herd_engine_settings *settings = &cached->e->planner.settings;
    const float *limits = cached->step.limits.v
                              ? herd_program_host(cached->step.program, outbox, cached->step.limits)
                              : NULL;
    if (cached->step.program->loss_scale && limits &&
        !isfinite(limits[cached->step.limits.cols - 1])) {
        settings->on_result(settings->arg, &(herd_result){.tag = tag, .overflowed = true});
        return;
    }
    HERD_EACH (score, cached->scores)
        *score = (herd_score){.name = score->name};
    HERD_EACH (each, cached->step.ports)
        if (each->is_output && settings->objective)
            settings->objective->collect(settings->objective, cached->step.program, each->planned,
                                         outbox, &cached->scores);
    herd_result result = {.tag = tag, .scores = cached->scores, .limits = limits};
    if (settings->on_result)
        settings->on_result(settings->arg, &result);
}

void herd_engine_submit(herd_engine *e, herd_control control, bool frozen, int64_t tag) {
    cached_plan *cached = e->current;
    memcpy(herd_program_host(cached->step.program, e->inbox, cached->step.program->control),
           &control, sizeof control);
    HERD_EACH (pre, cached->step.preconditioners)
        herd_preconditioner_advance(*pre, frozen);
    herd_executor_submit(e->executor, cached->loaded, collect, cached, tag);
}

void herd_engine_run(herd_engine *e, const herd_batch *batch, herd_control control, bool frozen,
                     int64_t tag) {
    herd_objective *objective = e->planner.settings.objective;
    herd_ctx *scratch = herd_ctx_new(e->cx);
    bool begun = herd_engine_begin(
        e, objective && objective->rename ? objective->rename(scratch, batch) : batch);
    herd_ctx_free(scratch);
    if (!begun)
        return;
    for (int i = 0; i < batch->count; i++) {
        const herd_step_port *each = &e->current->step.ports.v[i];
        herd_ints frames;
        herd_mat rows = herd_engine_input(e, i, &frames);
        if (rows.v)
            herd_batch_dense(batch, i, frames.v, frames.n, rows);
        else if (each->is_output && objective && objective->pack)
            objective->pack(objective, e->current->step.program, each->planned, e->inbox, batch, i);
    }
    herd_engine_submit(e, control, frozen, tag);
}

void herd_engine_update(herd_engine *e, herd_control control, int64_t tag) {
    if (herd_engine_begin(e, NULL))
        herd_engine_submit(e, control, false, tag);
}

void herd_engine_recover(herd_engine *e, herd_precision precision) {
    herd_device_net *device_net = e->planner.device_net;
    herd_executor_release(e->executor);
    herd_device_net_reset_preconditioners(device_net);
    if (precision == HERD_PRECISION_FP16) {
        herd_loss_scale_back_off(device_net->dev, device_net->loss_scale);
        return;
    }
    device_net->dev->precision = precision;
    herd_device_net_drop_shadow(device_net);
}

size_t herd_engine_spare_bytes(const herd_engine *e) {
    size_t arena = herd_executor_arena_size(e->executor), needed = 0;
    for (int i = 0; i < MOST_PLANS && e->plans[i]; i++)
        needed = HERD_MAX(needed, live_bytes(e->plans[i]->step.program));
    return arena - HERD_MIN(arena, needed);
}

bool herd_engine_fills_device(const herd_engine *e) {
    size_t arena = herd_executor_arena_size(e->executor);
    return herd_executor_room(e->executor) - arena < arena - herd_engine_spare_bytes(e);
}

void herd_engine_release(herd_engine *e) {
    herd_executor_release(e->executor);
}

void herd_engine_drain(herd_engine *e) {
    herd_executor_drain(e->executor);
}

herd_step_cost herd_engine_costs(const herd_engine *e) {
    return herd_executor_costs(e->executor);
}
