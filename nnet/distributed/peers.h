/* The coordinator's connections to its workers (member.h is the other end). This layer exchanges
 * heartbeats, answers gathers, and reports everything else as an event.
 *
 * Call herd_peers_new, and then herd_peers_wait at least once a second. Drop each peer that an
 * event reports as lost. */
#ifndef HERD_DISTRIBUTED_PEERS_H
#define HERD_DISTRIBUTED_PEERS_H

#include "os/channel.h"

#define HERD_HEARTBEAT "beat"
#define HERD_GATHER "gather"
enum { HERD_BEATS = 8 }; /* Each end sends this many heartbeats within the longest silence. */

/* A clock that leaves out the time for which the process was stopped, so that Ctrl-Z breaks no
 * deadline. */
typedef struct {
    double read_at, seconds;
} herd_awake_clock;

/* Call it at least once a second. */
double herd_awake_now(herd_awake_clock *clock);

/* Whether a worker's shared folders answer. */
typedef enum { HERD_FILES_UNWATCHED, HERD_FILES_ANSWER, HERD_FILES_HANG } herd_files_state;

typedef struct {
    herd_ctx *cx; /* Is freed when the peer is dropped. */
    herd_channel *channel;
    void *owner;     /* The caller's. A peer that stays without one is reported as lost. */
    int rank;        /* In the group that gathers, or -1. */
    double heard;    /* When its last message arrived. */
    char *gathering; /* Its text for the gather that is under way, or NULL. */
    bool ignored;    /* It gives no more events. */

    /* From its last heartbeat. */
    double stalled; /* Seconds for which it has had work and made no progress. */
    herd_files_state files;
} herd_peer;

typedef struct {
    herd_peer *from;   /* NULL if the time is up. */
    herd_msg *message; /* NULL if the peer is lost. */
    bool silent;       /* The peer was lost without closing its connection. */
} herd_event;

typedef struct herd_peers herd_peers;

/* Accepts peers on `listener`, unless that is -1. `patience` is the longest silence, in seconds. */
herd_peers *herd_peers_new(herd_ctx *cx, int listener, double patience);
herd_peer *herd_peers_add(herd_peers *peers, int socket);
/* Closes the connection, which ends the worker's process. */
void herd_peers_drop(herd_peers *peers, herd_peer *peer);
/* The event is valid until the next call. */
herd_event herd_peers_wait(herd_peers *peers, double seconds);

#endif
