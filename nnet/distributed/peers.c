#include "distributed/peers.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/log.h"

enum { TICK_MS = 200, MAX_PEERS = 900, MOST_FROM_STRANGER = 4096 };

struct herd_peers {
    herd_ctx *cx;
    herd_ctx *event; /* Owns the last event. */
    int listener;
    double patience, last_beat;
    herd_awake_clock clock;
    HERD_LIST(herd_peer *) all;
};

double herd_awake_now(herd_awake_clock *clock) {
    double now = herd_now();
    clock->seconds += HERD_MIN(now - clock->read_at, 1);
    clock->read_at = now;
    return clock->seconds;
}

herd_peers *herd_peers_new(herd_ctx *cx, int listener, double patience) {
    herd_peers *peers = HERD_NEW(cx, herd_peers, 1);
    *peers = (herd_peers){.cx = cx,
                          .event = herd_ctx_new(cx),
                          .listener = listener,
                          .patience = patience,
                          .clock = {herd_now(), 0}};
    return peers;
}

herd_peer *herd_peers_add(herd_peers *peers, int socket) {
    herd_ctx *cx = herd_ctx_new(peers->cx);
    herd_peer *peer = HERD_NEW(cx, herd_peer, 1);
    *peer = (herd_peer){.cx = cx,
                        .channel = herd_channel_new(cx, socket, socket),
                        .rank = -1,
                        .heard = herd_awake_now(&peers->clock)};
    return *HERD_PUSH(peers->cx, peers->all) = peer;
}

void herd_peers_drop(herd_peers *peers, herd_peer *peer) {
    HERD_EACH (each, peers->all)
        if (*each == peer)
            *each = peers->all.v[--peers->all.n];
    herd_ctx_free(peer->cx);
}

/* Answers the gather if every rank has sent its text. */
static void finish_gather(herd_peers *peers) {
    int size = 0;
    HERD_EACH (peer, peers->all) {
        if ((*peer)->rank >= 0 && !(*peer)->gathering)
            return;
        size += (*peer)->rank >= 0;
    }
    herd_msg *all = herd_msg_new(peers->event, HERD_GATHER);
    for (int rank = 0; rank < size; rank++)
        HERD_EACH (peer, peers->all)
            if ((*peer)->rank == rank)
                herd_msg_put(all, "text", (*peer)->gathering);
    HERD_EACH (peer, peers->all)
        if ((*peer)->rank >= 0)
            herd_channel_send((*peer)->channel, all);
    HERD_EACH (peer, peers->all) {
        herd_release((*peer)->gathering);
        (*peer)->gathering = NULL;
    }
}

/* The peer's next message for the caller, or NULL. */
static herd_msg *next_from(herd_peers *peers, herd_peer *peer) {
    for (herd_msg *m; (m = herd_channel_next(peers->event, peer->channel));) {
        if (peer->owner)
            peer->heard = peers->clock.seconds;
        if (herd_msg_is(m, HERD_GATHER) && peer->rank >= 0) {
            peer->gathering = herd_strdup(peer->cx, herd_msg_text(m, "text"));
            finish_gather(peers);
        } else if (herd_msg_is(m, HERD_HEARTBEAT)) {
            peer->stalled = herd_msg_number(m, "stalled");
            peer->files = herd_msg_int(m, "files");
        } else {
            return m;
        }
    }
    return NULL;
}

static herd_event find_event(herd_peers *peers) {
    double now = herd_awake_now(&peers->clock);
    HERD_EACH (each, peers->all) {
        herd_peer *peer = *each;
        if (peer->ignored)
            continue;
        herd_msg *message = next_from(peers, peer);
        bool flooding = !peer->owner && peer->channel->received.n > MOST_FROM_STRANGER;
        if (message || peer->channel->closed || flooding)
            return (herd_event){peer, message, false};
        if (now - peer->heard > peers->patience)
            return (herd_event){peer, NULL, true};
    }
    return (herd_event){0};
}

static void send_heartbeats(herd_peers *peers) {
    if (peers->clock.seconds - peers->last_beat < peers->patience / HERD_BEATS)
        return;
    peers->last_beat = peers->clock.seconds;
    HERD_EACH (peer, peers->all)
        herd_channel_send((*peer)->channel, &(herd_msg){.type = HERD_HEARTBEAT});
}

static void listen_for(herd_peers *peers, int milliseconds) {
    herd_polls polls = {0};
    int listener = peers->all.n < MAX_PEERS ? peers->listener : -1;
    *HERD_PUSH(peers->event, polls) = (struct pollfd){.fd = listener, .events = POLLIN};
    HERD_EACH (peer, peers->all)
        if (!(*peer)->ignored)
            herd_channel_watch(peers->event, (*peer)->channel, &polls);
    poll(polls.v, polls.n, milliseconds);
    int socket = polls.v[0].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (socket >= 0) {
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        herd_peers_add(peers, socket);
    }
    HERD_EACH (peer, peers->all)
        herd_channel_pump((*peer)->channel);
}

herd_event herd_peers_wait(herd_peers *peers, double seconds) {
    for (double deadline = herd_now() + seconds;;) {
        herd_ctx_free(peers->event);
        peers->event = herd_ctx_new(peers->cx);
        herd_event event = find_event(peers);
        send_heartbeats(peers);
        double left = deadline - herd_now();
        if (event.from || left <= 0)
            return event;
        listen_for(peers, 1 + (int)HERD_MIN(1000 * left, TICK_MS));
    }
}
