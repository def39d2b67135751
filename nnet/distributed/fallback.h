/* Which transport the next group tries. A fallback holds only while its cause may: the best
 * transport is tried again when one of the workers that it failed among is gone, and after a pause
 * that grows each time. */
#ifndef HERD_DISTRIBUTED_FALLBACK_H
#define HERD_DISTRIBUTED_FALLBACK_H

#include "distributed/transport.h"
#include "distributed/worker_record.h"

typedef struct {
    herd_transport best, present; /* Both start as the one that the user asked for. */
    double pause;                 /* Seconds from the next failure to the next try. */
    herd_known_devices among;     /* The group in which a transport last failed. */
    double retry_at;
} herd_fallback;

/* Steps down after a failure in this group. */
void herd_fallback_step(herd_ctx *cx, herd_fallback *f, herd_workers group);
/* Whether it is time for a new group that tries the best transport. */
bool herd_fallback_has_expired(const herd_fallback *f);
/* The transport for a new group. */
herd_transport herd_fallback_choose(herd_fallback *f, herd_workers group);

#endif
