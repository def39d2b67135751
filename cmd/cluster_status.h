/* What the runner knows: PCs, their cards, and jobs. */
#ifndef HERD_CMD_CLUSTER_STATUS_H
#define HERD_CMD_CLUSTER_STATUS_H

#include "os/channel.h"

typedef struct {
    const char *id, *uuid, *name;
    double memory;     /* Bytes, like all memory here. */
    const char *state; /* "free", "running" a job of this runner, or "busy" with other work. */
} herd_cluster_status_card;

typedef struct {
    const char *name; /* As --pc takes it. */
    bool listed;      /* In the machines file, and not only in another call's. */
    bool local, up;
    bool others_wait;    /* Another user's runner waits for its cards. */
    const char *problem; /* Words that follow the name; "" while it is up. */
    int cores, cores_used;
    double memory, memory_used;
    HERD_LIST(herd_cluster_status_card) cards;
} herd_cluster_status_pc;

typedef struct {
    const char *dir, *log;
    int gpus, threads;
    double memory;
    double seconds; /* Of running or of waiting. */
    const char *pc; /* Where it runs. For a waiting job, the one PC that it may use, or "". */
    herd_strings cards;
    int count;             /* Of a call's waiting jobs, the first of which this is. */
    const char *waits_for; /* As in "1 GPU, held by exp/log/train.1.1.log". */
    bool waits_for_room;   /* It would start if other jobs of this runner ended. */
} herd_cluster_status_job;

typedef struct {
    HERD_LIST(herd_cluster_status_pc) pcs;
    HERD_LIST(herd_cluster_status_job) running, waiting;
    int pcs_up, gpus, cores; /* Totals of the listed PCs that are up. */
} herd_cluster_status;

/* Logs in to the PCs of a machines file, as herd_machines_load finds it, and waits until each has
 * answered or failed. Never NULL. */
herd_cluster_status *herd_cluster_status_get(herd_ctx *cx, const char *machines);

/* The same for a caller that cannot wait, in two steps. The first gives NULL if there is no broker.
 * The second adds what has arrived to *s, and returns true once that is all, or after a failure. */
herd_channel *herd_cluster_status_ask(herd_ctx *cx, const char *machines);
bool herd_cluster_status_collect(herd_ctx *cx, herd_channel *channel, herd_cluster_status *s);

/* Whether `cmd`, the text of a --cmd option, starts Herd's runner. If so *machines is the value of
 * its --machines, or NULL. */
bool herd_cmd_is_runner(herd_ctx *cx, const char *cmd, const char **machines);

#endif
