#include "train/engine.h"

#include <limits.h>

#include "train/update.h"

enum { MOST_PLANS = 64 };

typedef struct {
    int node;
    herd_planned_input input; /* Set for an input node. */
    void *planned;            /* Set for an output node: what the objective's `plan` returned. */
} port;

/* The program for one shape of minibatch. */
typedef struct {
    herd_engine *e;
    herd_ctx *cx;
    herd_ints key;
    int64_t last_used;
    herd_program *program;
    herd_loaded *loaded;
    HERD_LIST(port) ports; /* One for each input and output of the minibatch. */
    HERD_LIST(herd_preconditioner *) preconditioners;
    herd_view limits;
    herd_scores scores;
} cached_plan;

struct herd_engine {
    herd_ctx *cx;
    herd_engine_settings settings;
    herd_device_net *device_net;
    herd_executor *executor;
    cached_plan *plans[MOST_PLANS];
    int64_t uses;
    herd_ints key;
    const char *model, *examples;
    cached_plan *current;
    void *inbox;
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
    herd_dev *dev = e->device_net->dev;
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
    e->settings = settings;
    e->device_net = herd_device_net_new(cx, dev, net, settings.purpose);
    e->executor = herd_executor_new(cx, dev, settings.mode);
    e->cx = herd_ctx_new(cx);
    herd_defer(cx, close_engine, e);
    return e;
}

herd_device_net *herd_engine_device_net(const herd_engine *e) {
    return e->device_net;
}

void herd_engine_name_sources(herd_engine *e, const char *model, const char *examples) {
    e->model = model;
    e->examples = examples;
}

static bool is_output(const herd_engine *e, int node) {
    return e->device_net->net->nodes.v[node].type == HERD_NODE_OUTPUT;
}

/* The input or output node of that name, or -1 and a failure. */
static int find_port(herd_engine *e, const char *name) {
    const herd_nnet *net = e->device_net->net;
    int node = herd_nnet_find_node(net, name);
    if (node >= 0 && (is_output(e, node) || net->nodes.v[node].type == HERD_NODE_INPUT))
        return node;
    herd_fail(e->cx, "the network has no input or output named '%s'", name);
    return -1;
}

static void describe(herd_engine *e, const herd_batch *batch) {
    herd_objective *objective = e->settings.objective;
    e->key.n = 0;
    *HERD_PUSH(e->cx, e->key) = e->device_net->version;
    *HERD_PUSH(e->cx, e->key) = batch->sequences;
    for (int i = 0; i < batch->count; i++) {
        const herd_batch_io *s = &batch->io[i];
        int node = find_port(e, s->name);
        *HERD_PUSH(e->cx, e->key) = node;
        *HERD_PUSH(e->cx, e->key) = s->cols;
        *HERD_PUSH(e->cx, e->key) = s->frames;
        for (int f = 0; f < s->frames; f++)
            *HERD_PUSH(e->cx, e->key) = s->times[f];
        if (node >= 0 && is_output(e, node) && objective && objective->describe)
            objective->describe(objective, batch, i, e->cx, &e->key);
    }
}

/* The node that is scored beside an output, or -1. */
static int xent_output_of(const cached_plan *cached, const char *output) {
    herd_objective *objective = cached->e->settings.objective;
    const char *name = objective && objective->xent_output
                           ? objective->xent_output(objective, cached->cx, output)
                           : NULL;
    return name ? find_port(cached->e, name) : -1;
}

static void add_port(const cached_plan *cached, herd_computation_request *request, int node,
                     const herd_batch_io *s) {
    const herd_node *described = &cached->e->device_net->net->nodes.v[node];
    if (described->dim != s->cols)
        herd_fail(cached->cx, "'%s' has dimension %d in the examples, but %d in the network",
                  described->name, s->cols, described->dim);
    if (!s->frames)
        herd_fail(cached->cx, "'%s' has no frames", s->name);
    HERD_EACH (earlier, request->ports)
        if (earlier->node == node)
            herd_fail(cached->cx, "the examples have '%s' twice", described->name);
    *HERD_PUSH(cached->cx, request->ports) = (herd_port){node, s->frames, s->times};
}

static herd_computation_request request_for(cached_plan *cached, const herd_batch *batch) {
    const herd_engine_settings *settings = &cached->e->settings;
    herd_computation_request request = {
        .sequences = batch->sequences,
        .min_deriv_time = settings->min_deriv_time,
        .max_deriv_time = settings->max_deriv_time,
        .observing = settings->purpose == HERD_FOR_STATISTICS ||
                     (settings->purpose == HERD_FOR_TRAINING && !settings->no_statistics)};
    int64_t last = INT64_MIN;
    for (const herd_batch_io *s = batch->io; s < batch->io + batch->count; s++) {
        int node = HERD_PUSH(cached->cx, cached->ports)->node = find_port(cached->e, s->name);
        add_port(cached, &request, node, s);
        if (!is_output(cached->e, node) || herd_error(cached->cx))
            continue;
        last = HERD_MAX(last, s->times[s->frames - 1]);
        int xent_output = xent_output_of(cached, s->name);
        if (xent_output >= 0)
            add_port(cached, &request, xent_output, s);
    }
    if (last == INT64_MIN)
        herd_fail(cached->cx, "the examples supervise no output");
    else if (settings->max_deriv_time_relative != INT_MAX)
        request.max_deriv_time =
            (int)HERD_MAX(INT_MIN, HERD_MIN(INT_MAX, last + settings->max_deriv_time_relative));
    return request;
}

static void plan_objective(cached_plan *cached, herd_plan *plan, const herd_batch *batch,
                           int io_index) {
    const herd_engine_settings *settings = &cached->e->settings;
    int nodes[] = {cached->ports.v[io_index].node,
                   xent_output_of(cached, batch->io[io_index].name)};
    herd_objective_io io = {batch, io_index, .backward = settings->purpose >= HERD_FOR_GRADIENT};
    cached->program->owner = "objective";
    for (int i = 0; i < HERD_LEN(nodes) && nodes[i] >= 0; i++) {
        io.outputs[i].node = &cached->e->device_net->net->nodes.v[nodes[i]];
        io.outputs[i].y = herd_plan_output(plan, nodes[i]);
    }
    cached->ports.v[io_index].planned =
        settings->objective->plan(settings->objective, cached->program, &io);
    for (int i = 0; i < HERD_LEN(nodes) && nodes[i] >= 0; i++)
        herd_plan_derivative(plan, nodes[i], io.outputs[i].dy);
}

static void plan_learning(cached_plan *cached, herd_plan *plan) {
    const herd_engine_settings *settings = &cached->e->settings;
    const herd_device_net *device_net = cached->e->device_net;
    bool training = settings->purpose == HERD_FOR_TRAINING;
    herd_plan_backward(plan, settings->momentum || !training);
    if (training)
        cached->limits = herd_emit_update(cached->program, device_net, plan, settings->momentum);
    for (int c = 0; c < device_net->n; c++)
        if (herd_plan_learns(plan, c))
            HERD_EACH (pre, device_net->v[c].preconditioners)
                *HERD_PUSH(cached->cx, cached->preconditioners) = *pre;
}

static cached_plan *new_cached_plan(herd_engine *e, const herd_batch *batch) {
    herd_ctx *cx = herd_ctx_new(e->cx);
    cached_plan *cached = HERD_NEW(cx, cached_plan, 1);
    *cached = (cached_plan){
        .e = e,
        .cx = cx,
        .key = {herd_memdup(cx, e->key.v, e->key.n * sizeof(int)), e->key.n, e->key.n},
        .program = herd_program_new(cx, e->device_net->dev)};
    herd_computation_request request = request_for(cached, batch);
    herd_plan *plan = herd_plan_forward(cached->program, e->device_net, &request);
    for (int i = 0; i < batch->count && !herd_error(cx); i++)
        if (!is_output(e, cached->ports.v[i].node))
            cached->ports.v[i].input = herd_plan_input(plan, cached->ports.v[i].node);
        else if (e->settings.objective)
            plan_objective(cached, plan, batch, i);
    if (e->settings.purpose >= HERD_FOR_GRADIENT && !herd_error(cx))
        plan_learning(cached, plan);
    herd_program_finish(cached->program, !e->settings.unfused);
    cached->loaded = herd_executor_load(e->executor, cached->program);
    return cached;
}

static cached_plan *find_cached_plan(herd_engine *e, const herd_batch *batch) {
    cached_plan **oldest = e->plans;
    for (cached_plan **cached = e->plans; cached < e->plans + MOST_PLANS; cached++) {
        if (!*cached)
            return *cached = new_cached_plan(e, batch);
        if ((*cached)->key.n == e->key.n &&
            !memcmp((*cached)->key.v, e->key.v, e->key.n * sizeof(int)))
            return *cached;
        if ((*cached)->last_used < (*oldest)->last_used)
            oldest = cached;
    }
    herd_executor_drain(e->executor);
    herd_ctx_free((*oldest)->cx);
    return *oldest = new_cached_plan(e, batch);
}

bool herd_engine_begin(herd_engine *e, const herd_batch *shape) {
    if (herd_error(e->cx))
        return false;
    describe(e, shape);
    if (!herd_error(e->cx))
        e->current = find_cached_plan(e, shape);
    if (herd_error(e->cx)) {
        if (shape->key)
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
    herd_planned_input input = e->current->ports.v[io_index].input;
    *frames = input.frames;
    if (!input.rows.v)
        return (herd_mat){0};
    return (herd_mat){.v = herd_program_host(e->current->program, e->inbox, input.rows),
                      .rows = input.rows.rows,
                      .cols = input.rows.cols,
                      .stride = input.rows.stride};
}

static void collect(void *arg, int64_t tag, const void *outbox) {
    cached_plan *cached = arg;
    const herd_engine_settings *settings = &cached->e->settings;
    HERD_EACH (score, cached->scores)
        *score = (herd_score){.name = score->name};
    HERD_EACH (each, cached->ports)
        if (is_output(cached->e, each->node) && settings->objective)
            settings->objective->collect(settings->objective, cached->program, each->planned,
                                         outbox, &cached->scores);
    herd_result result = {
        tag, cached->scores,
        cached->limits.v ? herd_program_host(cached->program, outbox, cached->limits) : NULL};
    if (settings->on_result)
        settings->on_result(settings->arg, &result);
}

void herd_engine_submit(herd_engine *e, herd_control control, bool frozen, int64_t tag) {
    cached_plan *cached = e->current;
    memcpy(herd_program_host(cached->program, e->inbox, cached->program->control), &control,
           sizeof control);
    HERD_EACH (pre, cached->preconditioners)
        herd_preconditioner_advance(*pre, frozen);
    herd_executor_submit(e->executor, cached->loaded, collect, cached, tag);
}

void herd_engine_run(herd_engine *e, const herd_batch *batch, herd_control control, bool frozen,
                     int64_t tag) {
    herd_objective *objective = e->settings.objective;
    herd_ctx *scratch = herd_ctx_new(e->cx);
    bool begun = herd_engine_begin(
        e, objective && objective->rename ? objective->rename(scratch, batch) : batch);
    herd_ctx_free(scratch);
    if (!begun)
        return;
    for (int i = 0; i < batch->count; i++) {
        const port *each = &e->current->ports.v[i];
        herd_ints frames;
        herd_mat rows = herd_engine_input(e, i, &frames);
        if (rows.v)
            herd_batch_dense(batch, i, frames.v, frames.n, rows);
        else if (is_output(e, each->node) && objective && objective->pack)
            objective->pack(objective, e->current->program, each->planned, e->inbox, batch, i);
    }
    herd_engine_submit(e, control, frozen, tag);
}

void herd_engine_drain(herd_engine *e) {
    herd_executor_drain(e->executor);
}

herd_op_costs herd_engine_costs(const herd_engine *e) {
    return herd_executor_costs(e->executor);
}
