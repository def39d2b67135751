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
    herd_ctx *cx; /* Ends when the guest is dropped. */
    herd_channel *wire;
    void *owner; /* The caller's. A guest that has none for long is dropped as a stranger. */
    int rank;    /* In the team that gathers, or -1. */
    double heard;
    char *gathering;
} herd_guest;

typedef struct {
    herd_guest *from;  /* NULL if the time is up. */
    herd_msg *message; /* NULL if the guest is lost; drop it then. */
    bool silent;       /* It was lost without closing its line. */
} herd_news;

typedef struct herd_hub herd_hub;

/* Accepts guests on `listener`, unless that is -1. `patience` is the longest silence, in seconds.
 */
herd_hub *herd_hub_new(herd_ctx *cx, int listener, double patience);
herd_guest *herd_hub_add(herd_hub *hub, int socket);
/* Closes its line, which ends a member's process. */
void herd_hub_drop(herd_hub *hub, herd_guest *guest);
/* The news is valid until the next call. */
herd_news herd_hub_wait(herd_hub *hub, double seconds);

#endif
