/* The supervisor of workers, for `herd train` and for --num-gpus. It admits workers, makes groups
 * of them, and has the rules for a worker that is lost, one that fails, and a transport that fails.
 * How a worker's process starts is left to a hook.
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

#include "distributed/peers.h"
#include "distributed/rendezvous.h"
#include "distributed/transport.h"

/* A slot on a PC. It outlasts the processes that join for it, one after another. */
typedef struct {
    int slot;
    int pc;           /* Equal for the workers of one PC. */
    const char *name; /* For messages, as in "pc2/3". */
    const char *card; /* Its process's CUDA_VISIBLE_DEVICES. */
    bool remote;      /* The run's files are on another PC, so it is a poor choice for rank 0. */
    herd_peer *peer;  /* NULL while it has no process. */
    double awaited_until; /* The next group waits this long for its next process. */
    void *data;           /* The caller's. */
} herd_worker;

typedef HERD_LIST(herd_worker *) herd_workers;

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
    double patience;                   /* The longest silence, in seconds. */
    herd_transport transport;          /* The first to try. */
    /* Whether the caller has checkpoints to go back to. If not, the first loss or failure of a
     * worker fails the context. */
    bool recovers;
} herd_coordinator_options;

typedef struct {
    herd_workers known; /* All that have ever joined. */
    herd_workers group; /* By rank. Empty once the group has ended. */

    /* The rest is private. */
    herd_ctx *cx;
    herd_coordinator_options options;
    herd_peers *peers;
    herd_strings pcs; /* What identifies each PC. */
    herd_transport transport;
    int groups;  /* Formed so far. */
    int penalty; /* For the losses and failures since the last checkpoint. */
} herd_coordinator;

/* Freeing cx ends the group. */
herd_coordinator *herd_coordinator_new(herd_ctx *cx, herd_coordinator_options options);
/* For the start hook: takes the socket of a process on this PC. */
void herd_coordinator_adopt(herd_coordinator *c, int slot, const char *card, int socket);

/* Ends the present group, waits for workers, and makes a group of all that have joined. */
void herd_coordinator_form_group(herd_coordinator *c);
/* Whether a new group would have workers that the present one lacks. */
bool herd_coordinator_has_newcomers(const herd_coordinator *c);

/* Does nothing once the group has ended. */
void herd_coordinator_send(const herd_coordinator *c, int rank, const herd_msg *m);
/* Waits for any member's next message, which is valid until the next call. Returns NULL once the
 * group has ended. If groups keep ending between two checkpoints, the context fails. */
const herd_msg *herd_coordinator_next(herd_coordinator *c, int *rank);
/* Forgives the losses and failures so far. */
void herd_coordinator_note_checkpoint(herd_coordinator *c);

#endif
