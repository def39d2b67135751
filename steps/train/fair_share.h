/* How many of the runner's cards a run may keep while others want them. A run on CPUs shares cores
 * in the same way.
 *
 * The parties are each run of this user, all of the user's other jobs together, and all other
 * users together. They are dealt cards in turn, each until it has what it asks for. Every run works
 * this out from the runner's status, and they come to the same result. */
#ifndef HERD_STEPS_TRAIN_FAIR_SHARE_H
#define HERD_STEPS_TRAIN_FAIR_SHARE_H

#include "cmd/cluster_status.h"

typedef struct {
    const char *cwd, *dir; /* The run's working directory, and its --dir. */
    bool gpus;
    int wanted; /* Workers. */
    long turn;  /* Counts periods of the wall clock. A card that is left over goes round by it. */
    bool users_first; /* A card that is left over goes to other users. */
} herd_sharing_run;

typedef struct {
    int share, total;
    bool others_wait, others_present;
} herd_fair_share;

herd_fair_share herd_fair_share_of(herd_ctx *cx, const herd_cluster_status *s,
                                   herd_sharing_run run);
/* The slots of the run's workers that are running, in the order in which to give them up. */
herd_ints herd_slots_to_lend(herd_ctx *cx, const herd_cluster_status *s, herd_sharing_run run);

#endif
