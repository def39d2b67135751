/* A team of processes on this PC, one for each GPU. Nothing here can hang: if one fails, dies or
 * freezes, all are killed. Call it before CUDA and before any thread starts. */
#ifndef HERD_DISTRIBUTED_LOCAL_H
#define HERD_DISTRIBUTED_LOCAL_H

#include "distributed/average.h"

typedef struct {
    int size;
    bool gpus;  /* Each member sees one of the cards that this process can claim, */
    bool share; /* or perhaps the same as another, if there are too few. */
    herd_means means;
    double patience; /* The longest silence, in seconds. */
} herd_team;

/* The members' task. It is begun again if NCCL fails its self-test, so it should change nothing
 * before herd_sync_open. Only rank 0 logs. */
typedef void herd_team_task(herd_ctx *cx, herd_rank_info seat, void *arg);

/* The first failure of a member, and its exit status, become the parent's. */
void herd_team_run(herd_ctx *parent, herd_team team, herd_team_task *task, void *arg);

/* A new folder for temporary files. It is removed with them when cx is freed. */
const char *herd_temporary_folder(herd_ctx *cx);

typedef struct {
    const char *means; /* As herd_sync_describe gives it, after any fallback. */
    double seconds;    /* For one average. */
} herd_team_trial;

/* The self-test alone, with a model of this size. Each fallback logs a warning with its cause. */
herd_team_trial herd_team_try(herd_ctx *cx, herd_team team, size_t bytes);

#endif
