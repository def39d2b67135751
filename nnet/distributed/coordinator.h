/* The supervisor of workers, for `herd train` and for --num-gpus. It admits workers, makes groups
 * of them, and applies the rules for a worker that is lost, fails or is stuck (faults.h) and for a
 * transport that fails (fallback.h). How a worker's process starts is left to a hook.
 *
 * A group never changes. It ends when a member is lost or fails, or when the caller forms the next
 * one, and its processes end with it. So NCCL reads its settings afresh for every group, and no
 * communicator has to be destroyed.
 *
 *     c = herd_coordinator_new(cx, options);
 *     while (work is left && !herd_error(cx)) {
 *         herd_coordinator_form_group(c);
 *         herd_coordinator_send and herd_coordinator_next, until the latter gives NULL
 *     }
 *
 * It handles these messages itself (member.h is the other end):
 *     join      from a worker that connects: token, slot, host, card, remote
 *     group     to each member: number, rank, pc*, cards-shared, transport, address
 *     failed, transport-failed      a member's last message: why, and perhaps an exit status */
#ifndef HERD_DISTRIBUTED_COORDINATOR_H
#define HERD_DISTRIBUTED_COORDINATOR_H

#include "distributed/fallback.h"
#include "distributed/rendezvous.h"
#include "distributed/worker_record.h"

typedef struct {
    void *arg;
    /* Starts a process for each slot that has none. It is called several times a second. A process
     * connects and sends `join`, or the hook gives its socket to herd_coordinator_adopt. */
    void (*start)(void *arg);
    /* Optional. Is told of each `join` that has the token. */
    void (*joined)(void *arg, herd_worker *worker, const herd_msg *join);
    /* Optional. Ends a process whose connection was closed. Returns how it had ended by itself, as
     * in "it was killed by signal 9", or NULL. */
    const char *(*stop)(void *arg, const herd_worker *worker);
} herd_worker_hooks;

typedef struct {
    herd_worker_hooks hooks;
    const herd_rendezvous *rendezvous; /* Where workers connect; NULL if all are adopted. */
    int expected;                      /* The workers that the first group waits for, briefly. */
    int most;                          /* The largest group. */
    bool has_spares; /* The start hook may find a worker in place of one that is set aside. */
    double patience; /* The longest silence, in seconds. */
    herd_transport transport; /* The first to try. */
    /* Whether the caller has checkpoints to go back to. If not, the first loss or failure of a
     * worker fails the context. */
    bool recovers;
} herd_coordinator_options;

typedef struct {
    const char *host, *address; /* These two identify it. */
    const char *name;
} herd_known_pc;

typedef struct {
    herd_workers known; /* All that have ever joined. */
    herd_workers group; /* By rank. Empty once the group has ended. */

    /* The rest is private. */
    herd_ctx *cx;
    herd_coordinator_options options;
    herd_peers *peers;
    HERD_LIST(herd_known_pc) pcs;
    herd_known_devices devices;
    herd_fallback fallback;
    herd_awake_clock clock;
    int groups; /* Formed so far. */
} herd_coordinator;

/* Freeing cx ends the group. */
herd_coordinator *herd_coordinator_new(herd_ctx *cx, herd_coordinator_options options);
/* For the start hook: takes the socket of a process on this PC. */
void herd_coordinator_adopt(herd_coordinator *c, int slot, const char *card, int socket);

/* Ends the present group, waits for workers, and makes a group of those that are not set aside. */
void herd_coordinator_form_group(herd_coordinator *c);
/* Ends the present group, for a slot whose process the caller has ended on purpose. That is no
 * fault, and the next group does not wait for it. */
void herd_coordinator_let_go(herd_coordinator *c, int slot);
/* Whether a new group would be larger than the present one, or would try a better transport. */
bool herd_coordinator_should_regroup(const herd_coordinator *c);
/* The workers that have a process but stay out of groups. The start hook may add as many slots. */
int herd_coordinator_count_set_aside(const herd_coordinator *c);

/* Does nothing once the group has ended. */
void herd_coordinator_send(const herd_coordinator *c, int rank, const herd_msg *m);
/* Waits for any member's next message, which is valid until the next call. Returns NULL once the
 * group has ended. If groups keep ending between two checkpoints, the context fails. */
const herd_msg *herd_coordinator_next(herd_coordinator *c, int *rank);
/* Forgives the losses and failures so far. */
void herd_coordinator_note_checkpoint(herd_coordinator *c);

#endif
