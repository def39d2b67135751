#include "distributed/coordinator.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/log.h"

enum { TICK_MS = 200, MAX_PEERS = 900, MOST_FROM_STRANGER = 4096 };

struct herd_coordinator {
    herd_ctx *cx, *event;
    int listener;
    double patience, beaten;
    herd_awake_clock clock;
    HERD_LIST(herd_peer *) peers;
};

double herd_awake_now(herd_awake_clock *clock) {
    double now = herd_now();
    clock->seconds += HERD_MIN(now - clock->read_at, 1);
    clock->read_at = now;
    return clock->seconds;
}

herd_coordinator *herd_coordinator_new(herd_ctx *cx, int listener, double patience) {
    herd_coordinator *coordinator = HERD_NEW(cx, herd_coordinator, 1);
    *coordinator =
        (herd_coordinator){cx, herd_ctx_new(cx), listener, patience, .clock = {herd_now(), 0}};
    return coordinator;
}

herd_peer *herd_coordinator_add(herd_coordinator *coordinator, int socket) {
    herd_ctx *cx = herd_ctx_new(coordinator->cx);
    herd_peer *peer = HERD_NEW(cx, herd_peer, 1);
    *peer = (herd_peer){cx, herd_channel_new(cx, socket, socket), .rank = -1,
                        .heard = herd_awake_now(&coordinator->clock)};
    return *HERD_PUSH(coordinator->cx, coordinator->peers) = peer;
}

void herd_coordinator_drop(herd_coordinator *coordinator, herd_peer *peer) {
    HERD_EACH (each, coordinator->peers)
        if (*each == peer)
            *each = coordinator->peers.v[--coordinator->peers.n];
    herd_ctx_free(peer->cx);
}

static void finish_gather(herd_coordinator *coordinator) {
    int size = 0;
    HERD_EACH (peer, coordinator->peers) {
        if ((*peer)->rank >= 0 && !(*peer)->gathering)
            return;
        size += (*peer)->rank >= 0;
    }
    herd_msg *all = herd_msg_new(coordinator->event, HERD_GATHER);
    for (int rank = 0; rank < size; rank++)
        HERD_EACH (peer, coordinator->peers)
            if ((*peer)->rank == rank)
                herd_msg_put(all, "text", (*peer)->gathering);
    HERD_EACH (peer, coordinator->peers)
        if ((*peer)->rank >= 0)
            herd_channel_send((*peer)->channel, all);
    HERD_EACH (peer, coordinator->peers) {
        herd_release((*peer)->gathering);
        (*peer)->gathering = NULL;
    }
}

/* The peer's next message for the caller, or NULL. */
static herd_msg *next_from(herd_coordinator *coordinator, herd_peer *peer) {
    for (herd_msg *m; (m = herd_channel_next(coordinator->event, peer->channel));) {
        if (peer->owner)
            peer->heard = coordinator->clock.seconds;
        if (herd_msg_is(m, HERD_GATHER) && peer->rank >= 0) {
            peer->gathering = herd_strdup(peer->cx, herd_msg_text(m, "text"));
            finish_gather(coordinator);
        } else if (!herd_msg_is(m, HERD_HEARTBEAT)) {
            return m;
        }
    }
    return NULL;
}

static herd_event find_event(herd_coordinator *coordinator) {
    double now = herd_awake_now(&coordinator->clock);
    HERD_EACH (each, coordinator->peers) {
        herd_peer *peer = *each;
        herd_msg *message = next_from(coordinator, peer);
        bool babbling = !peer->owner && peer->channel->received.n > MOST_FROM_STRANGER;
        if (message || peer->channel->closed || babbling)
            return (herd_event){peer, message, false};
        if (now - peer->heard > coordinator->patience)
            return (herd_event){peer, NULL, true};
    }
    return (herd_event){0};
}

static void beat(herd_coordinator *coordinator) {
    if (coordinator->clock.seconds - coordinator->beaten < coordinator->patience / HERD_BEATS)
        return;
    coordinator->beaten = coordinator->clock.seconds;
    HERD_EACH (peer, coordinator->peers)
        herd_channel_send((*peer)->channel, &(herd_msg){.type = HERD_HEARTBEAT});
}

static void listen_for(herd_coordinator *coordinator, int milliseconds) {
    herd_polls polls = {0};
    int listener = coordinator->peers.n < MAX_PEERS ? coordinator->listener : -1;
    *HERD_PUSH(coordinator->event, polls) = (struct pollfd){.fd = listener, .events = POLLIN};
    HERD_EACH (peer, coordinator->peers)
        herd_channel_watch(coordinator->event, (*peer)->channel, &polls);
    poll(polls.v, polls.n, milliseconds);
    int socket = polls.v[0].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (socket >= 0) {
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        herd_coordinator_add(coordinator, socket);
    }
    HERD_EACH (peer, coordinator->peers)
        herd_channel_pump((*peer)->channel);
}

herd_event herd_coordinator_wait(herd_coordinator *coordinator, double seconds) {
    for (double deadline = herd_now() + seconds;;) {
        herd_ctx_free(coordinator->event);
        coordinator->event = herd_ctx_new(coordinator->cx);
        herd_event event = find_event(coordinator);
        beat(coordinator);
        double left = deadline - herd_now();
        if (event.from || left <= 0)
            return event;
        listen_for(coordinator, 1 + (int)HERD_MIN(1000 * left, TICK_MS));
    }
}
