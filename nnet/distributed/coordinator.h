/* The directing process's lines to its workers (member.h). It exchanges heartbeats with them and
 * answers their gathers, and passes all else on as news. */
#ifndef HERD_DISTRIBUTED_COORDINATOR_H
#define HERD_DISTRIBUTED_COORDINATOR_H

#include "os/channel.h"

#define HERD_HEARTBEAT "beat"
#define HERD_GATHER "gather"
enum { HERD_BEATS = 8 }; /* Heartbeats in the longest silence. */

/* Leaves out the time for which the process was stopped, so that Ctrl-Z breaks no deadline. */
typedef struct {
    double read_at, seconds;
} herd_awake_clock;

/* Call it at least once a second. */
double herd_awake_now(herd_awake_clock *clock);

typedef struct {
    herd_ctx *cx; /* Ends when the peer is dropped. */
    herd_channel *channel;
    void *owner; /* The caller's. A peer that has none for long is dropped as a stranger. */
    int rank;    /* In the group that gathers, or -1. */
    double heard;
    char *gathering;
} herd_peer;

typedef struct {
    herd_peer *from;   /* NULL if the time is up. */
    herd_msg *message; /* NULL if the peer is lost; drop it then. */
    bool silent;       /* It was lost without closing its line. */
} herd_event;

typedef struct herd_coordinator herd_coordinator;

/* Accepts peers on `listener`, unless that is -1. `patience` is the longest silence, in seconds.
 */
herd_coordinator *herd_coordinator_new(herd_ctx *cx, int listener, double patience);
herd_peer *herd_coordinator_add(herd_coordinator *coordinator, int socket);
/* Closes its line, which ends a member's process. */
void herd_coordinator_drop(herd_coordinator *coordinator, herd_peer *peer);
/* The news is valid until the next call. */
herd_event herd_coordinator_wait(herd_coordinator *coordinator, double seconds);

#endif
