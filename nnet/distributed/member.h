/* A worker's connection to its coordinator (coordinator.h). A process is a member of one group.
 *
 * Call herd_member_new and then herd_member_await_group. After that, take orders with
 * herd_member_next and answer with herd_member_send, until the coordinator ends the group.
 *
 * A thread sends heartbeats, which say for how long the process has had work and made no progress
 * (os/progress_counter.h), and whether its shared folders answer. When the coordinator closes the
 * connection or falls silent, or when a deadline passes, that thread calls the hook that ends the
 * process, because nothing gentler is sure to stop a process that is inside NCCL. */
#ifndef HERD_DISTRIBUTED_MEMBER_H
#define HERD_DISTRIBUTED_MEMBER_H

#include "distributed/transport.h"
#include "os/channel.h"

/* The types of a worker's last message. After the second, the next group falls back to another
 * transport. */
#define HERD_WORKER_FAILED "failed"
#define HERD_TRANSPORT_FAILED "transport-failed"

typedef struct herd_member herd_member;

/* The library neither ends a process nor changes its environment, so its caller supplies both. */
typedef struct {
    void (*end)(void); /* Is called on any thread, and must not return. */
    int (*set_variable)(const char *name, const char *value, int overwrite); /* As setenv. */
} herd_process_hooks;

typedef struct {
    const herd_process_hooks *process;
    double patience;         /* The longest silence, in seconds. */
    _Atomic long *heartbeat; /* Unless NULL, it is counted up several times a second. */
    herd_strings folders; /* The shared folders to watch. They must last as long as the process. */
} herd_member_options;

/* A member's place in its group. */
typedef struct {
    herd_member *member;
    int rank, size;
    herd_ints pcs;     /* A number for each rank, which is equal for the ranks of one PC. */
    bool cards_shared; /* Some card has more than one rank. */
    herd_transport transport;
    const char *address; /* The IPv4 address of this PC's interface that reaches the others. */
    const char
        *prefix; /* Starts the names of the files that this group, and no other, exchanges. */
} herd_rank_info;

/* The member owns the socket, and lasts as long as the process. */
herd_member *herd_member_new(int socket, herd_member_options options);
const herd_member_options *herd_member_options_of(const herd_member *m);
/* Waits until the coordinator puts this worker in a group. The group's files get names that start
 * with `stem`. */
herd_rank_info herd_member_await_group(herd_member *m, herd_ctx *cx, const char *stem);

/* Any thread may send. */
void herd_member_send(herd_member *m, const herd_msg *message);
/* Waits for the coordinator's next message, which then belongs to cx. */
herd_msg *herd_member_next(herd_member *m, herd_ctx *cx);
/* Waits until the whole group has called it, and returns everyone's text in order of rank. */
herd_strings herd_member_gather(herd_member *m, herd_ctx *cx, const char *text);

/* Sends a last message of this type, with the field `why`, and ends the process. */
_Noreturn void herd_member_quit(herd_member *m, const char *type, const char *why);
/* Makes the thread call herd_member_quit after `seconds`. Each call replaces the deadline before
 * it, and a NULL type removes that. */
void herd_member_deadline(herd_member *m, double seconds, const char *type, const char *why);

#endif
