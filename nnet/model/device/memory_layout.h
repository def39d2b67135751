/* What device_net.c, which lays out device memory, shares with transfer.c, which fills it. */
#ifndef HERD_MODEL_DEVICE_MEMORY_LAYOUT_H
#define HERD_MODEL_DEVICE_MEMORY_LAYOUT_H

#include "model/device/device_net.h"

typedef enum {
    HERD_POOL_PARAMS,
    HERD_POOL_FIXED,
    HERD_POOL_STATS,
    HERD_POOL_MEMORY,
    HERD_POOLS
} herd_pool_id;

/* A flat buffer, and up to two more that are laid out like it. */
typedef struct {
    herd_view whole, delta, shadow;
    size_t used; /* Elements. */
    herd_ints owners;
} herd_pool;

typedef enum {
    HERD_BINDING_WEIGHTS,
    HERD_BINDING_TRANSPOSED,
    HERD_BINDING_SUMS,
    HERD_BINDING_COUNT,
    HERD_BINDING_TOTAL,
} herd_binding_type;

typedef struct {
    herd_binding_type type;
    herd_view device;
    herd_mat weights;
    herd_dvec *sums;
    double *number;
} herd_binding;

struct herd_binder {
    herd_device_net *device_net;
    int component;
    bool measuring;
    herd_pool pools[HERD_POOLS];
    HERD_LIST(herd_binding) links;
    float *settings; /* As last uploaded. */
    herd_view dropouts;
};

#endif
