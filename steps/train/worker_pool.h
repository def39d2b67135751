/* The driver's workers: a coordinator whose processes are started through --cmd, with what the
 * driver knows of each worker's speed and cached archives.
 *
 * Call herd_worker_pool_new and herd_worker_pool_form_group. Then give orders with
 * herd_coordinator_send and collect the answers with herd_worker_pool_await. Form another group
 * when this one has ended, or to take in newcomers. */
#ifndef HERD_STEPS_TRAIN_WORKER_POOL_H
#define HERD_STEPS_TRAIN_WORKER_POOL_H

#include "distributed/coordinator.h"
#include "distributed/hand_over.h"
#include "steps/train/assign.h"
#include "steps/train/lending.h"
#include "steps/train/protocol.h"

/* What a herd_worker's `data` points to. */
typedef struct {
    herd_host_cache *host_cache;
    double seconds_per_frame; /* 0 until it is measured. */
    herd_reach reach;
    double state_bytes; /* Of a job that it hands over. */
    bool on_gpu;
} herd_worker_stats;

typedef struct {
    herd_ctx *cx;
    const herd_train_options *options;
    herd_launcher *launcher;
    herd_lender *lender;
    herd_coordinator *coordinator;
    void (*on_saved)(void *arg, int stage);
    void *arg;
    bool told_of_firewall;
} herd_worker_pool;

/* The first group waits briefly for the workers that can start now. on_saved is told of each
 * checkpoint. */
herd_worker_pool *herd_worker_pool_new(herd_ctx *cx, const herd_train_options *options,
                                       herd_launcher *launcher, herd_capacity capacity,
                                       void (*on_saved)(void *arg, int stage), void *arg);
/* Whether the group should end after this iteration, to take in workers or to lend cards. */
bool herd_worker_pool_should_regroup(const herd_worker_pool *pool);
/* Makes a new group, whose workers load the model of a stage. */
void herd_worker_pool_form_group(herd_worker_pool *pool, int stage);
/* Waits for a member's message of this type, which is valid until the next call. Returns NULL if
 * the group ends instead. */
const herd_msg *herd_worker_pool_await(herd_worker_pool *pool, const char *type, int *rank);

#endif
