#include "distributed/route.h"

#include <arpa/inet.h>

/* The two ends of a connection, as the coordinator sees them. */
typedef struct {
    struct in_addr near, far;
    bool local; /* Both are on this PC. */
} route;

static route route_to(const herd_peer *peer) {
    struct sockaddr_in near = {0}, far = {0};
    getsockname(peer->channel->in, (struct sockaddr *)&near, &(socklen_t){sizeof near});
    getpeername(peer->channel->in, (struct sockaddr *)&far, &(socklen_t){sizeof far});
    return (route){near.sin_addr, far.sin_addr,
                   near.sin_family != AF_INET || near.sin_addr.s_addr == far.sin_addr.s_addr};
}

const char *herd_peer_address(herd_ctx *cx, const herd_peer *peer) {
    route r = route_to(peer);
    return r.local ? "" : herd_strdup(cx, inet_ntoa(r.far));
}

const char *herd_member_address(herd_ctx *cx, herd_workers group, const herd_worker *member) {
    route own = route_to(member->peer);
    struct in_addr found = own.local ? (struct in_addr){htonl(INADDR_LOOPBACK)} : own.far;
    HERD_EACH (w, group) {
        route other = route_to((*w)->peer);
        if (own.local && !other.local)
            found = other.near;
    }
    return herd_strdup(cx, inet_ntoa(found));
}
