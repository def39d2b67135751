/* A copy of all that training changes in a model. The parameters stay on the device; the
 * statistics, which are few, are on the host. */
#ifndef HERD_MODEL_DEVICE_SNAPSHOT_H
#define HERD_MODEL_DEVICE_SNAPSHOT_H

#include "model/device/device_net.h"

typedef struct {
    herd_dev *dev;
    herd_view params;
    herd_dvec stats;
} herd_snapshot;

/* Zeros, in the layout of these layers and of any others that hold the same network. */
herd_snapshot *herd_snapshot_new(herd_ctx *cx, const herd_device_net *device_net);
herd_snapshot *herd_snapshot_like(herd_ctx *cx, const herd_snapshot *other);

static inline size_t herd_snapshot_floats(const herd_snapshot *s) {
    return (size_t)s->params.rows * s->params.cols;
}

/* Complete on return, so another thread may then use the snapshot with its own device. */
void herd_snapshot_take(herd_snapshot *s, const herd_device_net *device_net);
/* Makes the layers hold `scale` times the snapshot. */
void herd_snapshot_put(const herd_snapshot *s, herd_device_net *device_net, float scale);

void herd_snapshot_fill(herd_snapshot *s, float value);
/* sum += weight * other. */
void herd_snapshot_add(herd_snapshot *sum, float weight, const herd_snapshot *other);

#endif
