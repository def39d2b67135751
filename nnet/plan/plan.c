/* Walks the schedule forwards and then backwards, calling the types' hooks. */
#include <limits.h>
#include <stdlib.h>

#include "base/log.h"
#include "model/components/lstm_layer.h"
#include "plan/graph.h"
#include "program/loss_scale.h"

/* A device that overlaps ops gets the hoisted products in pieces of about this many rows, so that
 * one recurrent layer can start before the one below it has finished. */
enum { PIECE_ROWS = 1024 };
enum { SALTS_PER_NODE = 8 };

/* The backward pass of one component. */
typedef struct {
    int nodes_left;
    bool prepared, learned;
    herd_pass stacked;
} backprop_state;

struct herd_plan {
    herd_program *p;
    const herd_device_net *device_net;
    herd_graph g;
    bool accumulating;
    backprop_state *backprop_states;
};

static herd_view frames_of(const herd_plan *plan, herd_view m, herd_range frames) {
    int n = plan->g.request.sequences;
    return herd_rows(m, frames.first * n, frames.count * n);
}

static herd_range slots_for(const herd_vertex *v, herd_range frames) {
    return v->has_taps ? (herd_range){0, v->slots.n} : frames;
}

static herd_pass pass_for(herd_plan *plan, int node, herd_range frames, const herd_span *span) {
    const herd_vertex *v = &plan->g.vertices[node];
    int col = span ? span->col : 0, cols = span ? span->cols : v->width;
    plan->p->owner = v->device_component->c->name;
    return (herd_pass){
        .device_component = v->device_component,
        .x = herd_node_input(plan->p, &plan->g, node, slots_for(v, frames), col, cols),
        .y = frames_of(plan, v->y, frames),
        .sequences = plan->g.request.sequences,
        .times = v->times,
        .first = frames.first,
        .x_times = v->slots,
        .rng_key = herd_program_rng_key(plan->p, (uint32_t)node * SALTS_PER_NODE),
        .observing = plan->g.request.observing,
        .accumulating = plan->accumulating,
        .col = col,
        .adding = span && span != v->spans,
        .started = v->started,
    };
}

static const herd_math *math_of(const herd_vertex *v) {
    return v->device_component->c->type->math;
}

static void call(herd_plan *plan, herd_hook *hook, const herd_pass *io) {
    if (hook && !herd_error(plan->g.cx))
        hook(plan->p, io->device_component->state, io);
}

typedef void span_work(herd_plan *plan, int node, herd_range frames, const herd_span *span,
                       herd_view *memo);

static void do_steps(herd_plan *plan, herd_group *group, span_work *work, bool backwards) {
    for (int i = 0; i < group->steps.n; i++) {
        herd_step *step = &group->steps.v[backwards ? group->steps.n - 1 - i : i];
        const herd_vertex *v = &plan->g.vertices[step->node];
        work(plan, step->node, (herd_range){step->first, step->count}, &v->spans[v->span_count - 1],
             step->memo);
    }
}

static void do_hoisted(herd_plan *plan, const herd_group *group, span_work *work) {
    bool overlaps = plan->p->dev->concurrent && !group->layer;
    int piece = overlaps ? 1 + (PIECE_ROWS - 1) / plan->g.request.sequences : INT_MAX / 2;
    HERD_EACH (node, group->nodes) {
        const herd_vertex *v = &plan->g.vertices[*node];
        for (const herd_span *span = v->spans; !span->stepped; span++)
            for (int first = 0; first < v->times.n; first += piece)
                work(plan, *node, (herd_range){first, HERD_MIN(piece, v->times.n - first)}, span,
                     NULL);
    }
}

static void forward(herd_plan *plan, int node, herd_range frames, const herd_span *span,
                    herd_view *memo) {
    herd_pass io = pass_for(plan, node, frames, span);
    io.memo = memo;
    if (io.x.count || !io.adding)
        call(plan, math_of(&plan->g.vertices[node])->forward, &io);
}

static int rows_of(herd_plan *plan, int frames) {
    int64_t rows = (int64_t)frames * plan->g.request.sequences;
    if (rows > INT_MAX / 2)
        herd_fail(plan->g.cx, "the minibatch is too large: a node has %lld rows", (long long)rows);
    return (int)(rows % (INT_MAX / 2 + 1));
}

static herd_type type_for(const herd_plan *plan, bool fp32) {
    return fp32 ? HERD_F32 : herd_dev_type(plan->p->dev);
}

/* The bias of a layer's op, in FP32. In 16 bits it goes on with what the gates' bias lost in their
 * hoisted product, since the recurrence would build that up. */
static herd_view layer_bias(herd_plan *plan, const herd_lstm_layer *layer) {
    const herd_vertex *gates = &plan->g.vertices[layer->gates];
    const herd_vertex *projection = &plan->g.vertices[layer->projection];
    herd_view own = herd_affine_bias(projection->device_component);
    herd_view exact = herd_affine_bias(gates->device_component);
    if (!exact.v || gates->y.type == HERD_F32)
        return own;
    herd_view rounded = herd_rows(herd_affine_weights(gates->device_component), gates->width, 1);
    int first = projection->y.cols;
    herd_mix sum = own.v ? herd_mix_of(own) : herd_mix_zero(1, first);
    herd_mix_place(plan->p, &sum, herd_mix_of(exact), 0, first);
    herd_mix_place(plan->p, &sum, herd_mix_scaled(herd_mix_of(rounded), -1), 0, first);
    herd_view bias = herd_scratch_of(plan->p, HERD_F32, 1, sum.cols);
    HERD_EMIT(plan->p, gather, .y = bias, .x = sum);
    return bias;
}

static void forward_layer(herd_plan *plan, const herd_lstm_layer *layer) {
    const herd_vertex *projection = &plan->g.vertices[layer->projection];
    herd_pass io = pass_for(plan, layer->cell, (herd_range){0, projection->times.n}, NULL);
    herd_view bias = layer_bias(plan, layer);
    HERD_EMIT(plan->p, lstm_layer, .gates = plan->g.vertices[layer->gates].y,
              .projected = projection->y, .bias = bias,
              .cell = {io.y, herd_lstm_peepholes(io.device_component), io.x},
              .recurrence = layer->recurrence);
}

static void start_recurrence(herd_plan *plan, const herd_group *group) {
    if (group->layer || group->steps.n < 2 || herd_dev_type(plan->p->dev) == HERD_F32)
        return;
    HERD_EACH (node, group->nodes) {
        herd_vertex *v = &plan->g.vertices[*node];
        v->started = true;
        herd_pass io = {.device_component = v->device_component, .y = v->y};
        plan->p->owner = v->device_component->c->name;
        call(plan, math_of(v)->start, &io);
    }
}

static void forward_group(herd_plan *plan, herd_group *group) {
    HERD_EACH (node, group->nodes) {
        herd_vertex *v = &plan->g.vertices[*node];
        const herd_node *described = &plan->g.net->nodes.v[*node];
        int rows = rows_of(plan, v->times.n);
        if (described->type == HERD_NODE_INPUT)
            v->y = herd_buffer_new(plan->p, HERD_INBOX, HERD_F32, rows, described->dim);
        if (!v->device_component)
            return;
        v->y =
            herd_scratch_of(plan->p, type_for(plan, v->flags & HERD_FP32_Y), rows, described->dim);
    }
    group->layer = herd_find_lstm_layer(plan->p, &plan->g, group);
    start_recurrence(plan, group);
    do_hoisted(plan, group, forward);
    if (group->layer)
        forward_layer(plan, group->layer);
    else
        do_steps(plan, group, forward, false);
    HERD_EACH (node, group->nodes) {
        const herd_vertex *v = &plan->g.vertices[*node];
        if (!plan->g.request.observing || !math_of(v)->observe)
            continue;
        herd_pass io = pass_for(plan, *node, (herd_range){0, v->times.n}, NULL);
        call(plan, math_of(v)->observe, &io);
    }
}

herd_plan *herd_plan_forward(herd_ctx *cx, herd_program *p, const herd_device_net *device_net,
                             const herd_computation_request *request) {
    herd_plan *plan = HERD_NEW(cx, herd_plan, 1);
    *plan = (herd_plan){.p = p,
                        .device_net = device_net,
                        .g = {.cx = cx, .net = device_net->net, .request = *request},
                        .backprop_states = HERD_NEW(cx, backprop_state, device_net->n)};
    if (!herd_error(p->cx))
        herd_graph_trace(&plan->g, device_net);
    if (!herd_error(p->cx))
        herd_graph_schedule(&plan->g);
    for (int i = 0; i < plan->g.groups.n && !herd_error(p->cx); i++)
        forward_group(plan, &plan->g.groups.v[i]);
    return plan;
}

herd_planned_input herd_plan_input(const herd_plan *plan, int node) {
    const herd_vertex *v = &plan->g.vertices[node];
    herd_planned_input input = {.rows = v->y};
    HERD_EACH (port, plan->g.request.ports)
        for (int i = 0; port->node == node && i < v->times.n; i++)
            *HERD_PUSH(plan->p->cx, input.frames) =
                herd_lower_bound(port->times, port->frames, v->times.v[i]);
    return input;
}

herd_mix herd_plan_output(herd_plan *plan, int node) {
    const herd_vertex *v = &plan->g.vertices[node];
    return herd_node_input(plan->p, &plan->g, node, (herd_range){0, v->times.n}, 0, v->width);
}

void herd_plan_derivative(herd_plan *plan, int node, herd_view derivative) {
    plan->g.vertices[node].spans[0].dx = derivative;
    herd_mark_derivative(plan->p, derivative);
}

/* The part of `frames` that takes part in the backward pass. */
static herd_range in_backward(const herd_plan *plan, const herd_vertex *v, herd_range frames) {
    const herd_computation_request *request = &plan->g.request;
    if (!v->needs_dy)
        return (herd_range){0, 0};
    if (v->flags & HERD_WHOLE)
        return frames;
    const int *times = v->times.v + frames.first;
    int first = herd_lower_bound(times, frames.count, request->min_deriv_time);
    int end = herd_lower_bound(times, frames.count, (int64_t)request->max_deriv_time + 1);
    return (herd_range){frames.first + first, HERD_MAX(end - first, 0)};
}

static bool source_needs_derivative(const herd_graph *g, const herd_vertex *v,
                                    const herd_span *span) {
    HERD_EACH (w, v->edges)
        if (w->source >= 0 && g->vertices[w->source].needs_dy && w->col >= span->col &&
            w->col < span->col + span->cols)
            return true;
    return false;
}

/* A derivative is needed wherever something that learns lies upstream. */
static void find_derivatives(herd_plan *plan, const herd_group *group) {
    bool needed = false;
    HERD_EACH (node, group->nodes) {
        const herd_vertex *v = &plan->g.vertices[*node];
        if (!v->device_component)
            return;
        needed |= v->device_component->learns ||
                  source_needs_derivative(&plan->g, v, &(herd_span){.cols = v->width});
    }
    HERD_EACH (node, group->nodes)
        plan->g.vertices[*node].needs_dy = needed;
    HERD_EACH (node, group->nodes) {
        herd_vertex *v = &plan->g.vertices[*node];
        plan->backprop_states[v->device_component - plan->device_net->v].nodes_left += needed;
        for (herd_span *span = v->spans; span < v->spans + v->span_count; span++) {
            if (source_needs_derivative(&plan->g, v, span))
                span->dx = herd_scratch_of(
                    plan->p, type_for(plan, v->flags & HERD_FP32_DX), rows_of(plan, v->slots.n),
                    herd_round_up(span->cols, v->flags & HERD_LINEAR ? 8 : 1));
            herd_mark_derivative(plan->p, span->dx);
        }
    }
}

static void backward(herd_plan *plan, int node, herd_range frames, const herd_span *span,
                     herd_view *memo) {
    const herd_vertex *v = &plan->g.vertices[node];
    frames = in_backward(plan, v, frames);
    if (!frames.count || !span->dx.v)
        return;
    herd_pass io = pass_for(plan, node, frames, span);
    io.memo = memo;
    io.dy = herd_node_derivative(plan->p, &plan->g, node, frames);
    io.dx = frames_of(plan, span->dx, slots_for(v, frames));
    call(plan, math_of(v)->backward, &io);
}

/* The derivative of a layer's projection, without what comes back through its truncation. */
static herd_view derivative_from_outside(herd_plan *plan, const herd_lstm_layer *layer,
                                         herd_range frames) {
    herd_view *recurring = &plan->g.vertices[layer->truncation].spans[0].dx, dx = *recurring;
    *recurring = (herd_view){0};
    herd_mix dy = herd_node_derivative(plan->p, &plan->g, layer->projection, frames);
    *recurring = dx;
    return herd_dense(plan->p, dy);
}

static herd_view stepped_dx(const herd_plan *plan, int node, herd_range frames) {
    const herd_vertex *v = &plan->g.vertices[node];
    const herd_span *span = &v->spans[v->span_count - 1];
    return herd_cols(frames_of(plan, span->dx, frames), 0, span->cols);
}

/* Returns the frames of the truncation that the op covers. */
static herd_range emit_layer_back(herd_plan *plan, herd_lstm_layer *layer, herd_range frames) {
    herd_program *p = plan->p;
    int lag = HERD_MIN(abs(layer->recurrence.delay) / plan->g.request.sequences, frames.count);
    int available = plan->g.vertices[layer->truncation].times.n;
    herd_range truncated = {HERD_MIN(frames.first, available), frames.count - lag};
    herd_pass truncation = pass_for(plan, layer->truncation, truncated, &(herd_span){0});
    truncation.dx = stepped_dx(plan, layer->truncation, truncated);
    truncation.dy = herd_mix_zero(truncation.dx.rows, truncation.dx.cols);
    herd_pass cell = pass_for(plan, layer->cell, frames, NULL);
    herd_lstm_layer_back_op op = {
        .dx = herd_cols(stepped_dx(plan, layer->cell, frames), 0, HERD_GATES * cell.y.cols / 2),
        .dprojected = derivative_from_outside(plan, layer, frames),
        .doutput = stepped_dx(plan, layer->projection, frames),
        .drecurrent = stepped_dx(plan, layer->gates, frames),
        .step_sum = herd_scratch(p, rows_of(plan, lag), layer->recurrence.projection.cols),
        .truncation = herd_truncation_of(p, &truncation),
        .learn = herd_lstm_learning(p, &cell),
        .recurrence = layer->recurrence};
    herd_emit(p, HERD_OP_lstm_layer_back, &op);
    layer->gradient = op.learn.gradient;
    return truncated;
}

/* Beyond the derivative's time limits the truncation still counts its rows, and gives zeros. */
static void backward_layer(herd_plan *plan, herd_lstm_layer *layer) {
    const herd_vertex *cell = &plan->g.vertices[layer->cell];
    const herd_vertex *truncation = &plan->g.vertices[layer->truncation];
    herd_range frames = in_backward(plan, cell, (herd_range){0, cell->times.n});
    herd_range done = frames.count ? emit_layer_back(plan, layer, frames) : (herd_range){0, 0};
    int end = done.first + done.count;
    backward(plan, layer->truncation, (herd_range){0, done.first}, truncation->spans, NULL);
    backward(plan, layer->truncation, (herd_range){end, truncation->times.n - end},
             truncation->spans, NULL);
}

static void stack(herd_plan *plan, const herd_vertex *v, herd_pass *all, const herd_pass *more) {
    if (v->has_taps)
        herd_fail(plan->g.cx, "Herd cannot train %s, a %s, in several nodes. " HERD_USE_KALDI,
                  v->device_component->c->name, v->device_component->c->type->name);
    herd_mix_place(plan->p, &all->x, more->x, all->x.rows, 0);
    herd_mix_place(plan->p, &all->dy, more->dy, all->dy.rows, 0);
    all->y = (herd_view){0};
    all->memo = NULL;
}

static void learn(herd_plan *plan, herd_group *group, int node) {
    const herd_vertex *v = &plan->g.vertices[node];
    backprop_state *l = &plan->backprop_states[v->device_component - plan->device_net->v];
    herd_range frames = in_backward(plan, v, (herd_range){0, v->times.n});
    if (frames.count && math_of(v)->learn) {
        herd_pass io = pass_for(plan, node, frames, NULL);
        io.dy = herd_node_derivative(plan->p, &plan->g, node, frames);
        io.memo = v->recurs ? NULL : group->steps.v[0].memo;
        if (group->layer && node == group->layer->cell)
            io.memo = &group->layer->gradient;
        if (l->stacked.device_component)
            stack(plan, v, &l->stacked, &io);
        else
            l->stacked = io;
    }
    if (--l->nodes_left == 0 && l->stacked.device_component) {
        call(plan, math_of(v)->learn, &l->stacked);
        l->learned = v->device_component->learns;
    }
}

static void backward_group(herd_plan *plan, herd_group *group) {
    HERD_EACH (node, group->nodes) {
        const herd_vertex *v = &plan->g.vertices[*node];
        if (!v->needs_dy)
            return;
        backprop_state *l = &plan->backprop_states[v->device_component - plan->device_net->v];
        herd_pass io = pass_for(plan, *node, (herd_range){0, 0}, &(herd_span){0});
        if (!l->prepared)
            call(plan, math_of(v)->prepare, &io);
        l->prepared = true;
    }
    if (group->layer)
        backward_layer(plan, group->layer);
    else
        do_steps(plan, group, backward, true);
    do_hoisted(plan, group, backward);
    HERD_EACH (node, group->nodes)
        learn(plan, group, *node);
}

void herd_plan_backward(herd_plan *plan, bool accumulating) {
    plan->accumulating = accumulating;
    for (int i = 0; i < plan->g.groups.n && !herd_error(plan->g.cx); i++)
        find_derivatives(plan, &plan->g.groups.v[i]);
    for (int i = plan->g.groups.n - 1; i >= 0 && !herd_error(plan->g.cx); i--)
        backward_group(plan, &plan->g.groups.v[i]);
}

bool herd_plan_learns(const herd_plan *plan, int component) {
    return plan->backprop_states[component].learned;
}
