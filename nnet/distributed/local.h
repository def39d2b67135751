/* A group of processes on this PC, one for each GPU. Nothing here can hang: if one fails, dies or
 * freezes, all are killed. Call it before CUDA and before any thread starts. */
#ifndef HERD_DISTRIBUTED_LOCAL_H
#define HERD_DISTRIBUTED_LOCAL_H

#include "distributed/average.h"

typedef struct {
    int size;
    bool gpus;         /* Each member sees one of the cards that this process can claim, */
    bool contribution; /* or perhaps the same as another, if there are too few. */
    herd_transport transport;
    double patience; /* The longest silence, in seconds. */
} herd_local_group;

/* The members' task. It is begun again if NCCL fails its self-test, so it should change nothing
 * before herd_averager_open. Only rank 0 logs. */
typedef void herd_local_task(herd_ctx *cx, herd_rank_info rank_info, void *arg);

/* The first failure of a member, and its exit status, become the parent's. */
void herd_local_run(herd_ctx *parent, herd_local_group group, herd_local_task *task, void *arg);

typedef struct {
    const char *transport; /* As herd_averager_describe gives it, after any fallback. */
    double seconds;        /* For one average. */
} herd_local_trial;

/* The self-test alone, with a model of this size. Each fallback logs a warning with its cause. */
herd_local_trial herd_local_try(herd_ctx *cx, herd_local_group group, size_t bytes);

#endif
