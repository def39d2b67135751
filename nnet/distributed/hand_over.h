/* Sending the state of a job from one member of a group to another, over TCP and on threads of its
 * own, so that neither stops training for the transfer.
 *
 * Every member calls herd_hand_over_open. After that, between two averages, a member may call
 * herd_hand_over_send once and herd_hand_over_receive once. It all lasts as long as the process. */
#ifndef HERD_DISTRIBUTED_HAND_OVER_H
#define HERD_DISTRIBUTED_HAND_OVER_H

#include "distributed/member.h"

typedef struct herd_hand_over herd_hand_over;

/* The members that this one can connect to. A firewall may keep it from other PCs. */
typedef enum { HERD_REACHES_NOBODY, HERD_REACHES_OWN_PC, HERD_REACHES_ALL } herd_reach;

typedef struct {
    char *bytes;
    size_t size;
    double seconds; /* That the transfer took. */
} herd_received;

/* Listens on this member's address, learns the others' ports, and tries them. */
herd_hand_over *herd_hand_over_open(herd_ctx *cx, herd_rank_info rank_info);
herd_reach herd_hand_over_reach(const herd_hand_over *h);

/* Returns at once. The bytes must stay as they are until the next average. If they cannot be
 * delivered and the group does not end first, this member quits. */
void herd_hand_over_send(herd_hand_over *h, int rank, const char *bytes, size_t size);
/* Waits for what another member sends. It is valid until the next average. */
herd_received herd_hand_over_receive(herd_hand_over *h);

#endif
