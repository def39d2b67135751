/* What a worker's connection tells of where it is, and of how the others can reach it. */
#ifndef HERD_DISTRIBUTED_ROUTE_H
#define HERD_DISTRIBUTED_ROUTE_H

#include "distributed/worker_record.h"

/* The IPv4 address from which the peer connected, or "" if it is on this PC. */
const char *herd_peer_address(herd_ctx *cx, const herd_peer *peer);
/* The address by which the rest of the group reaches a member. For the coordinator's own PC it is
 * the one at which another PC connected, or loopback if there is no other. */
const char *herd_member_address(herd_ctx *cx, herd_workers group, const herd_worker *member);

#endif
