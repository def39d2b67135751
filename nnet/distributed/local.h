/* A group of workers on this PC, one for each GPU: the coordinator, with fork as its way to start
 * them. If one fails, dies or freezes, all are killed, so nothing here can hang. Call it before
 * CUDA and before any thread starts. */
#ifndef HERD_DISTRIBUTED_LOCAL_H
#define HERD_DISTRIBUTED_LOCAL_H

#include "distributed/average.h"

typedef struct {
    int size;
    bool gpus;          /* Each worker sees one of the cards that this process can claim. */
    bool share_gpus;    /* Workers share cards if there are too few. */
    herd_strings cards; /* Unless empty, the cards to use, which the caller holds. */
    herd_transport transport;
    double patience;                   /* The longest silence, in seconds. */
    const herd_process_hooks *process; /* For the workers' processes, not the caller's. */
} herd_local_group;

/* The workers' task. It is begun again if NCCL fails, so it should write nothing before its
 * last average. Only rank 0 logs. */
typedef void herd_local_task(herd_ctx *cx, herd_rank_info rank_info, void *arg);

/* The first failure of a worker, and its exit status, become the parent's. */
void herd_local_run(herd_ctx *parent, herd_local_group group, herd_local_task *task, void *arg);

typedef struct {
    const char *transport; /* As herd_averager_describe gives it, after any fallback. */
    double seconds;        /* The time of one average. */
} herd_local_trial;

/* Runs only the self-test, with a model of this size. Each fallback logs a warning with its cause.
 */
herd_local_trial herd_local_try(herd_ctx *cx, herd_local_group group, size_t bytes);

#endif
