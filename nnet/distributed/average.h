/* Averaging models among the members of a group. Every member makes the same calls in the same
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
} herd_transport;

#define HERD_TRANSPORT_HELP "how workers average: auto, nccl, nccl-without-p2p or files"
/* From the value of --averaging. */
herd_transport herd_parse_transport(herd_ctx *cx, const char *name);
const char *herd_transport_name(herd_transport transport);
herd_transport herd_transport_fallback(herd_transport transport);

/* A member whose NCCL fails its self-test, or hangs in it, quits with a message of this type. The
 * coordinator should then start new processes, with the fallback. */
#define HERD_UNABLE "unable"

typedef struct {
    herd_member *member;
    int rank, size;
    herd_transport transport;
    const char *prefix;  /* Of the files that are exchanged. No other group may have had it. */
    const char *address; /* Of this PC's interface that reaches the others. */
} herd_rank_info;

typedef struct herd_averager herd_averager;

/* For snapshots like this one. Failures go to cx, which shares the device's. */
herd_averager *herd_averager_open(herd_ctx *cx, herd_rank_info rank_info,
                                  const herd_snapshot *like);
/* As in "NCCL 2.28.3 (4 ranks in 2 groups)". */
const char *herd_averager_describe(const herd_averager *averager);

/* One of the models to average. `model` is needed only by the rank that has it. */
typedef struct {
    int rank;
    const herd_snapshot *model;
} herd_contribution;

/* Gives every member the mean of the shares. Through files they are summed in the order given, so
 * the result is the same to the bit however they are spread. */
void herd_average(herd_averager *averager, const herd_contribution *contributions, int count,
                  herd_snapshot *mean);
/* The same with one model from each rank. */
void herd_average_all(herd_averager *averager, const herd_snapshot *model, herd_snapshot *mean);
/* Does that, and returns the seconds that it took once all had arrived. */
double herd_average_timed(herd_averager *averager, const herd_snapshot *model, herd_snapshot *mean);

/* For the implementations. */

struct herd_averager {
    herd_ctx *cx;
    herd_rank_info rank_info;
    const char *description;
    void (*average)(herd_averager *averager, const herd_contribution *contributions, int count,
                    herd_snapshot *mean);
};

/* The part of the mean that this rank's shares make up. */
void herd_sum_own_contributions(herd_averager *averager, const herd_contribution *contributions,
                                int count, herd_snapshot *sum);
herd_averager *herd_average_files_open(herd_ctx *cx, herd_rank_info rank_info,
                                       const herd_snapshot *like);
/* Why NCCL cannot be loaded, or NULL. */
const char *herd_nccl_load(herd_ctx *cx);
herd_averager *herd_average_nccl_open(herd_ctx *cx, herd_rank_info rank_info,
                                      const herd_snapshot *like);

#endif
