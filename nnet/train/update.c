#include "train/update.h"

#include "model/device/hooks.h"

/* Above the salts of all nodes. */
#define CONSTRAINT_SALTS 0x80000000U

static void emit_l2_and_norm(herd_program *p, const herd_device_net *device_net, int c,
                             herd_view squares) {
    const herd_device_component *device_component = &device_net->v[c];
    bool decays = herd_as_updatable(device_component->c)->l2_regularize != 0;
    HERD_EMIT(p, l2_and_norm, .squares = squares, .delta = device_component->delta,
              .params = decays ? device_component->params : (herd_view){0},
              .settings = herd_rows(device_net->settings, c, 1), .control = p->control);
}

static void constrain(herd_program *p, const herd_device_component *device_component, int c) {
    herd_hook *hook = device_component->c->type->math->constrain;
    herd_pass io = {.device_component = device_component,
                    .rng_key = herd_program_rng_key(p, CONSTRAINT_SALTS + c)};
    p->owner = device_component->c->name;
    if (hook)
        hook(p, device_component->state, &io);
}

herd_view herd_emit_update(herd_program *p, const herd_device_net *device_net,
                           const herd_plan *plan, bool momentum) {
    int count = device_net->n;
    herd_view squares = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, count);
    herd_view factors = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, count + 1);
    herd_view limits = herd_buffer_new(p, HERD_OUTBOX, HERD_F32, 1, count + 2);
    p->owner = "update";
    HERD_EMIT(p, gather, .y = squares, .x = herd_mix_zero(1, count));
    for (int c = count - 1; c >= 0; c--) {
        herd_view delta = device_net->v[c].delta;
        /* Without momentum a gradient replaces the last one, which saves a pass to clear it. */
        if (delta.v && !momentum && !herd_plan_learns(plan, c))
            HERD_EMIT(p, gather, .y = delta, .x = herd_mix_zero(delta.rows, delta.cols));
        if (delta.v)
            emit_l2_and_norm(p, device_net, c, herd_cols(squares, c, 1));
    }
    HERD_EMIT(p, max_change, .factors = factors, .report = limits, .squares = squares,
              .settings = device_net->settings, .control = p->control);
    if (device_net->params.v)
        HERD_EMIT(p, apply, .params = device_net->params, .shadow = device_net->shadow,
                  .delta = device_net->delta, .owners = device_net->owners, .factors = factors,
                  .keep = momentum);
    if (device_net->stats.v)
        HERD_EMIT(p, apply_stats, .stats = device_net->stats, .delta = device_net->stats_delta,
                  .owners = device_net->stats_owners, .factors = factors,
                  .settings = device_net->settings, .control = p->control);
    for (int c = 0; c < count; c++)
        constrain(p, &device_net->v[c], c);
    return limits;
}
