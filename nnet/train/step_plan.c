#include "train/step_plan.h"

#include <limits.h>

#include "program/loss_scale.h"
#include "train/update.h"

/* For the sake of overlap, training may take half of its room, and anything else this share. */
enum { SPARE_SHARE_WITHOUT_TRAINING = 16 };

typedef struct {
    herd_ctx *cx;
    const herd_step_planner *planner;
    herd_step_plan step;
} writer;

static bool is_output(const herd_step_planner *planner, int node) {
    return planner->device_net->net->nodes.v[node].type == HERD_NODE_OUTPUT;
}

/* The input or output node of that name, or -1 and a failure. */
static int find_port(herd_ctx *cx, const herd_step_planner *planner, const char *name) {
    const herd_nnet *net = planner->device_net->net;
    int node = herd_nnet_find_node(net, name);
    if (node >= 0 && (is_output(planner, node) || net->nodes.v[node].type == HERD_NODE_INPUT))
        return node;
    herd_fail(cx, "the network has no input or output named '%s'", name);
    return -1;
}

void herd_step_plan_key(herd_ctx *cx, const herd_step_planner *planner, const herd_batch *batch,
                        herd_ints *key) {
    herd_objective *objective = planner->settings.objective;
    key->n = 0;
    *HERD_PUSH(cx, *key) = planner->device_net->version;
    if (!batch)
        return;
    *HERD_PUSH(cx, *key) = batch->sequences;
    for (int i = 0; i < batch->count; i++) {
        const herd_batch_io *s = &batch->io[i];
        int node = find_port(cx, planner, s->name);
        *HERD_PUSH(cx, *key) = node;
        *HERD_PUSH(cx, *key) = s->cols;
        *HERD_PUSH(cx, *key) = s->frames;
        for (int f = 0; f < s->frames; f++)
            *HERD_PUSH(cx, *key) = s->times[f];
        if (node >= 0 && is_output(planner, node) && objective && objective->describe)
            objective->describe(objective, batch, i, cx, key);
    }
}

herd_ints herd_step_plan_used_key(herd_ctx *cx, const herd_step_planner *planner,
                                  const herd_batch *batch, const herd_step_plan *step) {
    herd_batch trimmed = batch ? *batch : (herd_batch){0};
    herd_batch_io *io = HERD_NEW(cx, herd_batch_io, trimmed.count);
    for (int i = 0; i < trimmed.count; i++) {
        io[i] = trimmed.io[i];
        if (step->ports.v[i].is_output)
            continue;
        herd_ints times = {0};
        HERD_EACH (frame, step->ports.v[i].input.frames)
            *HERD_PUSH(cx, times) = io[i].times[*frame];
        io[i].times = times.v;
        io[i].frames = times.n;
    }
    trimmed.io = io;
    herd_ints key = {0};
    herd_step_plan_key(cx, planner, batch ? &trimmed : NULL, &key);
    return key;
}

bool herd_same_step_plan(const herd_step_plan *a, const herd_step_plan *b) {
    bool same = a->ports.n == b->ports.n;
    for (int i = 0; same && i < a->ports.n; i++)
        same = a->ports.v[i].node == b->ports.v[i].node &&
               herd_same_view(a->ports.v[i].input.rows, b->ports.v[i].input.rows);
    return same && herd_same_program(a->program, b->program);
}

/* The node that is scored beside an output, or -1. */
static int xent_output_of(const writer *w, const char *output) {
    herd_objective *objective = w->planner->settings.objective;
    const char *name = objective && objective->xent_output
                           ? objective->xent_output(objective, w->cx, output)
                           : NULL;
    return name ? find_port(w->cx, w->planner, name) : -1;
}

static void add_port(const writer *w, herd_computation_request *request, int node,
                     const herd_batch_io *s) {
    const herd_node *described = &w->planner->device_net->net->nodes.v[node];
    if (described->dim != s->cols)
        herd_fail(w->cx, "'%s' has dimension %d in the examples, but %d in the network",
                  described->name, s->cols, described->dim);
    if (!s->frames)
        herd_fail(w->cx, "'%s' has no frames", s->name);
    HERD_EACH (earlier, request->ports)
        if (earlier->node == node)
            herd_fail(w->cx, "the examples have '%s' twice", described->name);
    *HERD_PUSH(w->cx, request->ports) = (herd_port){node, s->frames, s->times};
}

static herd_computation_request request_for(writer *w, const herd_batch *batch) {
    const herd_engine_settings *settings = &w->planner->settings;
    herd_computation_request request = {
        .sequences = batch->sequences,
        .min_deriv_time = settings->min_deriv_time,
        .max_deriv_time = settings->max_deriv_time,
        .unfused = settings->unfused,
        .observing = settings->purpose == HERD_FOR_STATISTICS ||
                     (settings->purpose == HERD_FOR_TRAINING && !settings->no_statistics)};
    int64_t last = INT64_MIN;
    for (const herd_batch_io *s = batch->io; s < batch->io + batch->count; s++) {
        int node = HERD_PUSH(w->cx, w->step.ports)->node = find_port(w->cx, w->planner, s->name);
        add_port(w, &request, node, s);
        if (!is_output(w->planner, node) || herd_error(w->cx))
            continue;
        last = HERD_MAX(last, s->times[s->frames - 1]);
        int xent_output = xent_output_of(w, s->name);
        if (xent_output >= 0)
            add_port(w, &request, xent_output, s);
    }
    if (last == INT64_MIN)
        herd_fail(w->cx, "the examples supervise no output");
    else if (settings->max_deriv_time_relative != INT_MAX)
        request.max_deriv_time =
            (int)HERD_MAX(INT_MIN, HERD_MIN(INT_MAX, last + settings->max_deriv_time_relative));
    return request;
}

static void plan_objective(writer *w, herd_plan *plan, const herd_batch *batch, int io_index) {
    const herd_engine_settings *settings = &w->planner->settings;
    int nodes[] = {w->step.ports.v[io_index].node, xent_output_of(w, batch->io[io_index].name)};
    herd_objective_io io = {batch, io_index, .backward = settings->purpose >= HERD_FOR_GRADIENT};
    w->step.program->owner = "objective";
    for (int i = 0; i < HERD_LEN(nodes) && nodes[i] >= 0; i++) {
        io.outputs[i].node = &w->planner->device_net->net->nodes.v[nodes[i]];
        io.outputs[i].y = herd_plan_output(plan, nodes[i]);
    }
    w->step.ports.v[io_index].planned =
        settings->objective->plan(settings->objective, w->step.program, &io);
    for (int i = 0; i < HERD_LEN(nodes) && nodes[i] >= 0; i++)
        herd_plan_derivative(plan, nodes[i], io.outputs[i].dy);
}

static void plan_learning(writer *w, herd_plan *plan) {
    const herd_engine_settings *settings = &w->planner->settings;
    const herd_device_net *device_net = w->planner->device_net;
    bool training = settings->purpose == HERD_FOR_TRAINING;
    herd_plan_backward(plan, settings->momentum || !training);
    if (training)
        w->step.limits = herd_emit_update(w->step.program, device_net, plan, settings->momentum);
    for (int c = 0; c < device_net->n; c++)
        if (herd_plan_learns(plan, c))
            HERD_EACH (pre, device_net->v[c].preconditioners)
                *HERD_PUSH(w->cx, w->step.preconditioners) = *pre;
}

static void plan_minibatch(writer *w, const herd_batch *batch) {
    const herd_engine_settings *settings = &w->planner->settings;
    const herd_device_net *device_net = w->planner->device_net;
    herd_program *p = w->step.program;
    p->loss_scale = device_net->loss_scale;
    herd_saved_buffers saved = {0};
    if (p->loss_scale)
        herd_save_for_overflow(p, &saved, device_net->stats);
    if (p->loss_scale && settings->momentum) {
        herd_save_for_overflow(p, &saved, device_net->delta);
        herd_save_for_overflow(p, &saved, device_net->stats_delta);
    }
    herd_computation_request request = request_for(w, batch);
    herd_ctx *scratch = herd_ctx_new(w->cx);
    herd_plan *plan = herd_plan_forward(scratch, p, device_net, &request);
    for (int i = 0; i < batch->count && !herd_error(w->cx); i++) {
        herd_step_port *port = &w->step.ports.v[i];
        port->is_output = is_output(w->planner, port->node);
        if (!port->is_output)
            port->input = herd_plan_input(plan, port->node);
        else if (settings->objective)
            plan_objective(w, plan, batch, i);
    }
    if (settings->purpose >= HERD_FOR_GRADIENT && !herd_error(w->cx))
        plan_learning(w, plan);
    herd_ctx_free(scratch);
    if (p->loss_scale)
        herd_emit_overflow_check(p, herd_cols(w->step.limits, w->step.limits.cols - 1, 1), saved);
}

herd_step_plan herd_plan_step(herd_ctx *cx, const herd_step_planner *planner,
                              const herd_batch *batch, size_t room) {
    herd_program *p = herd_program_new(cx, planner->device_net->dev);
    writer w = {cx, planner, {.program = p}};
    bool training = planner->settings.purpose == HERD_FOR_TRAINING;
    p->room = room;
    p->spare_room = HERD_MIN(p->spare_room, room / (training ? 2 : SPARE_SHARE_WITHOUT_TRAINING));
    if (batch)
        plan_minibatch(&w, batch);
    else
        w.step.limits = herd_emit_update(p, planner->device_net, NULL, true);
    herd_program_finish(p, !planner->settings.unfused);
    return w.step;
}

int herd_largest_minibatch(herd_ctx *cx, const herd_step_planner *planner, const herd_batch *batch,
                           size_t room) {
    herd_batch smaller = *batch;
    int fits = 0, too_many = batch->sequences;
    while (fits + 1 < too_many && !herd_error(cx)) {
        herd_ctx *attempt = herd_ctx_new(cx);
        smaller.sequences = (fits + too_many) / 2;
        bool fitted = herd_plan_step(attempt, planner, &smaller, room).program->arena_size <= room;
        *(fitted ? &fits : &too_many) = smaller.sequences;
        herd_ctx_free(attempt);
    }
    return fits;
}
