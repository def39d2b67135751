#include "train/update.h"

#include "model/device/hooks.h"

/* Above the salts of all nodes. */
#define CONSTRAINT_SALTS 0x80000000U

static void measure(herd_program *p, const herd_layers *layers, int c, herd_view squares) {
    const herd_layer *layer = &layers->v[c];
    bool decays = herd_as_updatable(layer->c)->l2_regularize != 0;
    HERD_EMIT(p, measure, .squares = squares, .delta = layer->delta,
              .params = decays ? layer->params : (herd_view){0},
              .settings = herd_rows(layers->settings, c, 1), .control = p->control);
}

static void constrain(herd_program *p, const herd_layer *layer, int c) {
    herd_hook *hook = layer->c->kind->math->constrain;
    herd_pass io = {.layer = layer, .dice = herd_program_dice(p, CONSTRAINT_SALTS + c)};
    p->owner = layer->c->name;
    if (hook)
        hook(p, layer->state, &io);
}

herd_view herd_emit_update(herd_program *p, const herd_layers *layers, const herd_plan *plan,
                           bool momentum) {
    int count = layers->n;
    herd_view squares = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, count);
    herd_view factors = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, count + 1);
    herd_view limits = herd_buffer_new(p, HERD_OUTBOX, HERD_F32, 1, count + 2);
    p->owner = "update";
    HERD_EMIT(p, gather, .y = squares, .x = herd_mix_zero(1, count));
    for (int c = count - 1; c >= 0; c--) {
        herd_view delta = layers->v[c].delta;
        /* Without momentum a gradient replaces the last one, which saves a pass to clear it. */
        if (delta.v && !momentum && !herd_plan_learns(plan, c))
            HERD_EMIT(p, gather, .y = delta, .x = herd_mix_zero(delta.rows, delta.cols));
        if (delta.v)
            measure(p, layers, c, herd_cols(squares, c, 1));
    }
    HERD_EMIT(p, limit, .factors = factors, .report = limits, .squares = squares,
              .settings = layers->settings, .control = p->control);
    if (layers->params.v)
        HERD_EMIT(p, apply, .params = layers->params, .shadow = layers->shadow,
                  .delta = layers->delta, .owners = layers->owners, .factors = factors,
                  .keep = momentum);
    if (layers->stats.v)
        HERD_EMIT(p, apply_stats, .stats = layers->stats, .delta = layers->stats_delta,
                  .owners = layers->stats_owners, .factors = factors, .settings = layers->settings,
                  .control = p->control);
    for (int c = 0; c < count; c++)
        constrain(p, &layers->v[c], c);
    return limits;
}
