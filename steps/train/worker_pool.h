/* The driver's workers: a coordinator whose processes are started through --cmd, with what the
 * driver knows of each worker's speed and cached archives.
 *
 * Call herd_worker_pool_new and herd_worker_pool_form_group. Then give orders with
 * herd_coordinator_send and collect the answers with herd_worker_pool_await. Form another group
 * when this one has ended, or to take in newcomers. */
#ifndef HERD_STEPS_TRAIN_WORKER_POOL_H
#define HERD_STEPS_TRAIN_WORKER_POOL_H

#include "distributed/coordinator.h"
#include "steps/train/assign.h"
#include "steps/train/launch.h"
#include "steps/train/protocol.h"

/* What a herd_worker's `data` points to. */
typedef struct {
    herd_host_cache *host_cache;
    double seconds_per_frame; /* 0 until it is measured. */
} herd_worker_stats;

typedef struct {
    herd_ctx *cx;
    const herd_train_options *options;
    herd_launcher *launcher;
    herd_coordinator *coordinator;
    void (*on_saved)(void *arg, int stage);
    void *arg;
} herd_worker_pool;

/* The first group waits briefly for `expected` workers. on_saved is told of each checkpoint. */
herd_worker_pool *herd_worker_pool_new(herd_ctx *cx, const herd_train_options *options,
                                       herd_launcher *launcher, int expected,
                                       void (*on_saved)(void *arg, int stage), void *arg);
/* Makes a new group, whose workers load the model of a stage. */
void herd_worker_pool_form_group(herd_worker_pool *pool, int stage);
/* Waits for a member's message of this type, which is valid until the next call. Returns NULL if
 * the group ends instead. */
const herd_msg *herd_worker_pool_await(herd_worker_pool *pool, const char *type, int *rank);

#endif
