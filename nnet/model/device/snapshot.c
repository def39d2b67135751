#include "model/device/snapshot.h"

#include "program/mix.h"

static herd_snapshot *allocate(herd_ctx *cx, herd_dev *dev, herd_view params, int stats) {
    herd_snapshot *s = HERD_NEW(cx, herd_snapshot, 1);
    *s = (herd_snapshot){dev, params, {HERD_NEW(cx, double, stats), stats}};
    size_t floats = herd_snapshot_floats(s);
    s->params.v = floats ? herd_dev_alloc(cx, dev, floats * sizeof(float)) : NULL;
    return s;
}

herd_snapshot *herd_snapshot_new(herd_ctx *cx, const herd_device_net *device_net) {
    return allocate(cx, device_net->dev, device_net->params,
                    device_net->stats.rows * device_net->stats.cols);
}

herd_snapshot *herd_snapshot_like(herd_ctx *cx, const herd_snapshot *other) {
    return allocate(cx, other->dev, other->params, other->stats.n);
}

static void assign(herd_dev *dev, herd_view to, herd_mix from) {
    herd_gather_op args = {to, from};
    if (to.v && !herd_error(dev->cx))
        dev->run(dev, &(herd_op){.id = HERD_OP_gather, .args = &args});
}

void herd_snapshot_take(herd_snapshot *s, const herd_device_net *device_net) {
    assign(device_net->dev, s->params, herd_mix_of(device_net->params));
    device_net->dev->copy(device_net->dev, s->stats.v, device_net->stats.v,
                          s->stats.n * sizeof(double));
}

void herd_snapshot_put(const herd_snapshot *s, herd_device_net *device_net, float scale) {
    assign(device_net->dev, device_net->params, herd_mix_scaled(herd_mix_of(s->params), scale));
    herd_refresh_shadow(device_net);
    double *stats = HERD_NEW(device_net->cx, double, s->stats.n);
    for (int i = 0; i < s->stats.n; i++)
        stats[i] = scale * s->stats.v[i];
    device_net->dev->copy(device_net->dev, device_net->stats.v, stats, s->stats.n * sizeof(double));
    herd_release(stats);
}

void herd_snapshot_fill(herd_snapshot *s, float value) {
    assign(s->dev, s->params, herd_mix_constant(s->params.rows, s->params.cols, value));
    HERD_EACH (stat, s->stats)
        *stat = value;
}

void herd_snapshot_mix_params(herd_snapshot *to, float a, const herd_snapshot *x, float b,
                              const herd_snapshot *y) {
    herd_mix both = herd_mix_scaled(herd_mix_of(x->params), a);
    both.terms[both.count++] = (herd_term){.src = y->params, .rows = y->params.rows, .scale = b};
    assign(to->dev, to->params, both);
}

void herd_snapshot_add_params(herd_snapshot *sum, float weight, const herd_snapshot *other) {
    herd_snapshot_mix_params(sum, 1, sum, weight, other);
}

void herd_snapshot_add(herd_snapshot *sum, float weight, const herd_snapshot *other) {
    herd_snapshot_add_params(sum, weight, other);
    for (int i = 0; i < sum->stats.n; i++)
        sum->stats.v[i] += weight * other->stats.v[i];
}

herd_view herd_snapshot_packed_like(herd_ctx *cx, const herd_snapshot *s) {
    herd_view packed = s->params;
    size_t size = herd_snapshot_floats(s) * herd_type_size(HERD_BF16);
    packed.type = HERD_BF16;
    packed.v = size ? herd_dev_alloc(cx, s->dev, size) : NULL;
    return packed;
}

void herd_snapshot_pack(const herd_snapshot *s, herd_view packed) {
    assign(s->dev, packed, herd_mix_of(s->params));
}

void herd_snapshot_unpack(herd_snapshot *s, herd_view packed) {
    assign(s->dev, s->params, herd_mix_of(packed));
}
