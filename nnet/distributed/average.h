/* Averaging models among the members of a team. Every member makes the same calls in the same
 * order.
 */
#ifndef HERD_DISTRIBUTED_AVERAGE_H
#define HERD_DISTRIBUTED_AVERAGE_H

#include "distributed/member.h"
#include "model/device/snapshot.h"

/* After the first, each is what to fall back to from the one before. */
typedef enum {
    HERD_BY_AUTO, /* NCCL if all members have GPUs, and otherwise files. */
    HERD_BY_NCCL,
    HERD_BY_NCCL_WITHOUT_P2P,
    HERD_BY_FILES,
} herd_means;

#define HERD_MEANS_HELP "how workers average: auto, nccl, nccl-without-p2p or files"
/* From the value of --averaging. */
herd_means herd_parse_means(herd_ctx *cx, const char *name);
const char *herd_means_name(herd_means means);
herd_means herd_means_fallback(herd_means means);

/* A member whose NCCL fails its self-test, or hangs in it, quits with a message of this type. The
 * hub should then start new processes, with the fallback. */
#define HERD_UNABLE "unable"

typedef struct {
    herd_member *member;
    int rank, size;
    herd_means means;
    const char *prefix;  /* Of the files that are exchanged. No other team may have had it. */
    const char *address; /* Of this PC's interface that reaches the others. */
} herd_rank_info;

typedef struct herd_sync herd_sync;

/* For snapshots like this one. Failures go to cx, which shares the device's. */
herd_sync *herd_sync_open(herd_ctx *cx, herd_rank_info seat, const herd_snapshot *like);
/* As in "NCCL 2.28.3 (4 ranks in 2 groups)". */
const char *herd_sync_describe(const herd_sync *sync);

/* One of the models to average. `model` is needed only by the rank that has it. */
typedef struct {
    int rank;
    const herd_snapshot *model;
} herd_share;

/* Gives every member the mean of the shares. Through files they are summed in the order given, so
 * the result is the same to the bit however they are spread. */
void herd_sync_average(herd_sync *sync, const herd_share *shares, int count, herd_snapshot *mean);
/* The same with one model from each rank. */
void herd_sync_average_all(herd_sync *sync, const herd_snapshot *model, herd_snapshot *mean);
/* Does that, and returns the seconds that it took once all had arrived. */
double herd_sync_time(herd_sync *sync, const herd_snapshot *model, herd_snapshot *mean);

/* For the implementations. */

struct herd_sync {
    herd_ctx *cx;
    herd_rank_info seat;
    const char *description;
    void (*average)(herd_sync *sync, const herd_share *shares, int count, herd_snapshot *mean);
};

/* The part of the mean that this rank's shares make up. */
void herd_sum_own_shares(herd_sync *sync, const herd_share *shares, int count, herd_snapshot *sum);
herd_sync *herd_files_open(herd_ctx *cx, herd_rank_info seat, const herd_snapshot *like);
/* Why NCCL cannot be loaded, or NULL. */
const char *herd_nccl_load(herd_ctx *cx);
herd_sync *herd_nccl_open(herd_ctx *cx, herd_rank_info seat, const herd_snapshot *like);

#endif
