#include "model/device/snapshot.h"

#include "program/mix.h"

static herd_snapshot *allocate(herd_ctx *cx, herd_dev *dev, herd_view params, int stats) {
    herd_snapshot *s = HERD_NEW(cx, herd_snapshot, 1);
    *s = (herd_snapshot){dev, params, {HERD_NEW(cx, double, stats), stats}};
    size_t floats = herd_snapshot_floats(s);
    s->params.v = floats ? herd_dev_alloc(cx, dev, floats * sizeof(float)) : NULL;
    return s;
}

herd_snapshot *herd_snapshot_new(herd_ctx *cx, const herd_layers *layers) {
    return allocate(cx, layers->dev, layers->params, layers->stats.rows * layers->stats.cols);
}

herd_snapshot *herd_snapshot_like(herd_ctx *cx, const herd_snapshot *other) {
    return allocate(cx, other->dev, other->params, other->stats.n);
}

static void assign(herd_dev *dev, herd_view to, herd_mix from) {
    herd_gather_op args = {to, from};
    if (to.v && !herd_error(dev->cx))
        dev->run(dev, &(herd_op){.id = HERD_OP_gather, .args = &args});
}

void herd_snapshot_take(herd_snapshot *s, const herd_layers *layers) {
    assign(layers->dev, s->params, herd_mix_of(layers->params));
    layers->dev->copy(layers->dev, s->stats.v, layers->stats.v, s->stats.n * sizeof(double));
}

void herd_snapshot_put(const herd_snapshot *s, herd_layers *layers, float scale) {
    assign(layers->dev, layers->params, herd_mix_scaled(herd_mix_of(s->params), scale));
    herd_layers_publish(layers);
    double *stats = HERD_NEW(layers->cx, double, s->stats.n);
    for (int i = 0; i < s->stats.n; i++)
        stats[i] = scale * s->stats.v[i];
    layers->dev->copy(layers->dev, layers->stats.v, stats, s->stats.n * sizeof(double));
    herd_release(stats);
}

void herd_snapshot_fill(herd_snapshot *s, float value) {
    assign(s->dev, s->params, herd_mix_constant(s->params.rows, s->params.cols, value));
    HERD_EACH (stat, s->stats)
        *stat = value;
}

void herd_snapshot_add(herd_snapshot *sum, float weight, const herd_snapshot *other) {
    herd_mix both = herd_mix_of(sum->params);
    both.terms[both.count++] =
        (herd_term){.src = other->params, .rows = other->params.rows, .scale = weight};
    assign(sum->dev, sum->params, both);
    for (int i = 0; i < sum->stats.n; i++)
        sum->stats.v[i] += weight * other->stats.v[i];
}
