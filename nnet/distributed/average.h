/* Averaging models among the members of a group.
 *
 * A worker's process calls herd_nccl_configure, opens one averager, and then
 * calls herd_average any number of times. Every member makes the same calls in the same order. */
#ifndef HERD_DISTRIBUTED_AVERAGE_H
#define HERD_DISTRIBUTED_AVERAGE_H

#include "distributed/member.h"
#include "model/device/snapshot.h"

typedef struct herd_averager herd_averager;

/* Sets the environment variables that NCCL needs in this group, through the member's hook. NCCL has
 * no other way to take them, and reads them once in a process. Call it before starting threads that
 * read the environment. */
void herd_nccl_configure(herd_ctx *cx, herd_rank_info rank_info);

/* Opens an averager for snapshots of the same shape as `like`. Failures go to cx, which must share
 * its outcome with the device's context. A member whose NCCL fails its self-test, or hangs in it,
 * quits with HERD_TRANSPORT_FAILED. */
herd_averager *herd_averager_open(herd_ctx *cx, herd_rank_info rank_info,
                                  const herd_snapshot *like);
/* As in "NCCL 2.28.3 (4 ranks in 2 groups)". */
const char *herd_averager_describe(const herd_averager *averager);

/* One of the models to average. `model` is needed only by the rank that has it. */
typedef struct {
    int rank;
    const herd_snapshot *model;
} herd_contribution;

/* Gives every member the mean of the contributions. Through files they are summed in the order
 * given, so the result is the same to the bit whichever ranks have them. */
void herd_average(herd_averager *averager, const herd_contribution *contributions, int count,
                  herd_snapshot *mean);
/* The same with half of the traffic. `mean` must hold the same model in every member, and the
 * parameters' changes from that model are exchanged in BF16. Statistics stay exact. */
void herd_average_changes(herd_averager *averager, const herd_contribution *contributions,
                          int count, herd_snapshot *mean);
/* Averages one model from each rank. */
void herd_average_all(herd_averager *averager, const herd_snapshot *model, herd_snapshot *mean);
/* Calls herd_average_all, and returns the seconds that it took once every rank had arrived. */
double herd_average_timed(herd_averager *averager, const herd_snapshot *model, herd_snapshot *mean);

/* The rest is for average_files.c and average_nccl.c. */

struct herd_averager {
    herd_ctx *cx;
    herd_rank_info rank_info;
    const char *description;
    /* Given a base, the parameters of the result are the mean change from it, rounded to BF16. */
    void (*average)(herd_averager *averager, const herd_contribution *contributions, int count,
                    const herd_snapshot *base, herd_snapshot *mean);
    herd_snapshot *change; /* These two are made for the first average of changes. */
    herd_view packed;
};

/* Computes the part of the mean that this rank's contributions make up. */
void herd_sum_own_contributions(herd_averager *averager, const herd_contribution *contributions,
                                int count, const herd_snapshot *base, herd_snapshot *sum);
herd_averager *herd_average_files_open(herd_ctx *cx, herd_rank_info rank_info,
                                       const herd_snapshot *like);
/* Why NCCL cannot be loaded, or NULL. */
const char *herd_nccl_load(herd_ctx *cx);
herd_averager *herd_average_nccl_open(herd_ctx *cx, herd_rank_info rank_info,
                                      const herd_snapshot *like);

#endif
