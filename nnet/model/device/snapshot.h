/* A copy of all that training changes in a model. The parameters stay on the device; the
 * statistics, which are few, are on the host.
 *
 * Call order: herd_snapshot_new, herd_snapshot_take, any arithmetic, then herd_snapshot_put. */
#ifndef HERD_MODEL_DEVICE_SNAPSHOT_H
#define HERD_MODEL_DEVICE_SNAPSHOT_H

#include "model/device/device_net.h"

typedef struct {
    herd_dev *dev;
    herd_view params;
    herd_dvec stats;
} herd_snapshot;

/* Returns a snapshot of zeros. It fits this device net, and any other that holds the same
 * network. */
herd_snapshot *herd_snapshot_new(herd_ctx *cx, const herd_device_net *device_net);
herd_snapshot *herd_snapshot_like(herd_ctx *cx, const herd_snapshot *other);

static inline size_t herd_snapshot_floats(const herd_snapshot *s) {
    return (size_t)s->params.rows * s->params.cols;
}

/* Copies the device net into the snapshot. The copy is complete on return, so another thread may
 * then use the snapshot with its own device. */
void herd_snapshot_take(herd_snapshot *s, const herd_device_net *device_net);
/* Makes the device net hold `scale` times the snapshot. */
void herd_snapshot_put(const herd_snapshot *s, herd_device_net *device_net, float scale);

void herd_snapshot_fill(herd_snapshot *s, float value);
/* sum += weight * other. */
void herd_snapshot_add(herd_snapshot *sum, float weight, const herd_snapshot *other);
/* The same for the parameters alone. */
void herd_snapshot_add_params(herd_snapshot *sum, float weight, const herd_snapshot *other);
/* The parameters of `to` become a * x + b * y. It may be either of those. */
void herd_snapshot_mix_params(herd_snapshot *to, float a, const herd_snapshot *x, float b,
                              const herd_snapshot *y);

/* Returns room on the device for the snapshot's parameters in BF16. */
herd_view herd_snapshot_packed_like(herd_ctx *cx, const herd_snapshot *s);
/* These round the parameters to BF16, and read them back. */
void herd_snapshot_pack(const herd_snapshot *s, herd_view packed);
void herd_snapshot_unpack(herd_snapshot *s, herd_view packed);

#endif
