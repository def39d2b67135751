#include "distributed/coordinator.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/log.h"

enum { TICK_MS = 200, MOST_GUESTS = 900, MOST_FROM_STRANGER = 4096 };

struct herd_hub {
    herd_ctx *cx, *news;
    int listener;
    double patience, beaten;
    herd_awake_clock clock;
    HERD_LIST(herd_guest *) guests;
};

double herd_awake_now(herd_awake_clock *clock) {
    double now = herd_now();
    clock->seconds += HERD_MIN(now - clock->read_at, 1);
    clock->read_at = now;
    return clock->seconds;
}

herd_hub *herd_hub_new(herd_ctx *cx, int listener, double patience) {
    herd_hub *hub = HERD_NEW(cx, herd_hub, 1);
    *hub = (herd_hub){cx, herd_ctx_new(cx), listener, patience, .clock = {herd_now(), 0}};
    return hub;
}

herd_guest *herd_hub_add(herd_hub *hub, int socket) {
    herd_ctx *cx = herd_ctx_new(hub->cx);
    herd_guest *guest = HERD_NEW(cx, herd_guest, 1);
    *guest = (herd_guest){cx, herd_wire_new(cx, socket, socket), .rank = -1,
                          .heard = herd_awake_now(&hub->clock)};
    return *HERD_PUSH(hub->cx, hub->guests) = guest;
}

void herd_hub_drop(herd_hub *hub, herd_guest *guest) {
    HERD_EACH (each, hub->guests)
        if (*each == guest)
            *each = hub->guests.v[--hub->guests.n];
    herd_ctx_free(guest->cx);
}

static void finish_gather(herd_hub *hub) {
    int size = 0;
    HERD_EACH (guest, hub->guests) {
        if ((*guest)->rank >= 0 && !(*guest)->gathering)
            return;
        size += (*guest)->rank >= 0;
    }
    herd_msg *all = herd_msg_new(hub->news, HERD_GATHER);
    for (int rank = 0; rank < size; rank++)
        HERD_EACH (guest, hub->guests)
            if ((*guest)->rank == rank)
                herd_msg_put(all, "text", (*guest)->gathering);
    HERD_EACH (guest, hub->guests)
        if ((*guest)->rank >= 0)
            herd_wire_send((*guest)->wire, all);
    HERD_EACH (guest, hub->guests) {
        herd_release((*guest)->gathering);
        (*guest)->gathering = NULL;
    }
}

/* The guest's next message for the caller, or NULL. */
static herd_msg *next_from(herd_hub *hub, herd_guest *guest) {
    for (herd_msg *m; (m = herd_wire_next(hub->news, guest->wire));) {
        if (guest->owner)
            guest->heard = hub->clock.seconds;
        if (herd_msg_is(m, HERD_GATHER) && guest->rank >= 0) {
            guest->gathering = herd_strdup(guest->cx, herd_msg_text(m, "text"));
            finish_gather(hub);
        } else if (!herd_msg_is(m, HERD_HEARTBEAT)) {
            return m;
        }
    }
    return NULL;
}

static herd_news find_news(herd_hub *hub) {
    double now = herd_awake_now(&hub->clock);
    HERD_EACH (each, hub->guests) {
        herd_guest *guest = *each;
        herd_msg *message = next_from(hub, guest);
        bool babbling = !guest->owner && guest->wire->received.n > MOST_FROM_STRANGER;
        if (message || guest->wire->closed || babbling)
            return (herd_news){guest, message, false};
        if (now - guest->heard > hub->patience)
            return (herd_news){guest, NULL, true};
    }
    return (herd_news){0};
}

static void beat(herd_hub *hub) {
    if (hub->clock.seconds - hub->beaten < hub->patience / HERD_BEATS)
        return;
    hub->beaten = hub->clock.seconds;
    HERD_EACH (guest, hub->guests)
        herd_wire_send((*guest)->wire, &(herd_msg){.type = HERD_HEARTBEAT});
}

static void listen_for(herd_hub *hub, int milliseconds) {
    herd_polls polls = {0};
    int listener = hub->guests.n < MOST_GUESTS ? hub->listener : -1;
    *HERD_PUSH(hub->news, polls) = (struct pollfd){.fd = listener, .events = POLLIN};
    HERD_EACH (guest, hub->guests)
        herd_wire_watch(hub->news, (*guest)->wire, &polls);
    poll(polls.v, polls.n, milliseconds);
    int socket = polls.v[0].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (socket >= 0) {
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        herd_hub_add(hub, socket);
    }
    HERD_EACH (guest, hub->guests)
        herd_wire_pump((*guest)->wire);
}

herd_news herd_hub_wait(herd_hub *hub, double seconds) {
    for (double deadline = herd_now() + seconds;;) {
        herd_ctx_free(hub->news);
        hub->news = herd_ctx_new(hub->cx);
        herd_news news = find_news(hub);
        beat(hub);
        double left = deadline - herd_now();
        if (news.from || left <= 0)
            return news;
        listen_for(hub, 1 + (int)HERD_MIN(1000 * left, TICK_MS));
    }
}
