/* The driver's view of its workers: who has joined, who is in the group, and what they answer. */
#ifndef HERD_STEPS_TRAIN_WORKER_POOL_H
#define HERD_STEPS_TRAIN_WORKER_POOL_H

#include "distributed/average.h"
#include "distributed/coordinator.h"
#include "steps/train/assign.h"
#include "steps/train/launch.h"
#include "steps/train/protocol.h"

/* It outlasts the processes that join under its number. */
typedef struct {
    int slot;
    const char *host, *name;
    herd_peer *peer; /* NULL while it is away. */
    herd_host_cache *host_cache;
    bool remote;
    double seconds_per_frame; /* 0 until it is measured. */
} herd_worker;

typedef struct herd_worker_pool {
    herd_ctx *cx;
    const herd_train_options *options;
    herd_launcher *launcher;
    herd_coordinator *coordinator;
    HERD_LIST(herd_worker *) known;
    HERD_LIST(herd_worker *) group; /* By rank. Empty once a member is lost. */
    int expected;                   /* Workers that are worth waiting for. */
    int groups, setbacks;
    herd_transport transport;
    void (*on_saved)(void *arg, int stage);
    void *arg;
} herd_worker_pool;

/* Waits for workers and makes a group of them, at the model of a stage. */
void herd_worker_pool_form_group(herd_worker_pool *c, int stage);
/* Whether some have joined since. */
bool herd_worker_pool_has_newcomers(const herd_worker_pool *c);

void herd_worker_pool_send(const herd_worker_pool *c, int rank, const herd_msg *m);
/* Waits for a member's message of this type, which is valid until the next call. NULL if the group
 * has broken up instead; its workers will join again, and the run fails if that keeps happening. */
const herd_msg *herd_worker_pool_await(herd_worker_pool *c, const char *type, int *rank);

#endif
