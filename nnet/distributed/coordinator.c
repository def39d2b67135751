#include "distributed/coordinator.h"

#include <arpa/inet.h>
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "distributed/member.h"

/* The work is given up when the penalties since the last checkpoint reach the limit. A worker that
 * says why it failed will probably fail again, unlike a PC that is lost. */
enum { LOSS_PENALTY = 1, FAILURE_PENALTY = 4, PENALTY_LIMIT = 10 };
#define TICK 0.2 /* Seconds between calls of the start hook. */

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

/* A PC is known by its name and its address together, since two PCs may have one name. */
static int pc_of(herd_coordinator *c, const char *host, const herd_peer *peer) {
    route r = route_to(peer);
    char *key = herd_format(c->cx, "%s %s", host, r.local ? "" : inet_ntoa(r.far));
    for (int pc = 0; pc < c->pcs.n; pc++)
        if (!strcmp(c->pcs.v[pc], key)) {
            herd_release(key);
            return pc;
        }
    *HERD_PUSH(c->cx, c->pcs) = key;
    return c->pcs.n - 1;
}

/* Gives a new process to the worker of its slot and PC. */
static herd_worker *attach(herd_coordinator *c, herd_peer *peer, int slot, const char *host,
                           const char *card) {
    int pc = pc_of(c, host, peer);
    herd_worker *w = NULL;
    HERD_EACH (each, c->known)
        if ((*each)->pc == pc && (*each)->slot == slot && !(*each)->peer)
            w = *each;
    if (!w) {
        w = *HERD_PUSH(c->cx, c->known) = HERD_NEW(c->cx, herd_worker, 1);
        *w = (herd_worker){.slot = slot,
                           .pc = pc,
                           .card = "",
                           .name = herd_format(c->cx, "%s%s%d", host, *host ? "/" : "", slot)};
    }
    if (strcmp(w->card, card) != 0)
        w->card = herd_strdup(c->cx, card);
    w->peer = peer;
    w->awaited_until = 0;
    peer->owner = w;
    return w;
}

void herd_coordinator_adopt(herd_coordinator *c, int slot, const char *card, int socket) {
    attach(c, herd_peers_add(c->peers, socket), slot, "", card);
}

static void admit(herd_coordinator *c, herd_peer *peer, const herd_msg *join) {
    const herd_worker_hooks *hooks = &c->options.hooks;
    if (!herd_rendezvous_admits(c->options.rendezvous, join)) {
        herd_peers_drop(c->peers, peer);
        return;
    }
    herd_worker *w = attach(c, peer, herd_msg_int(join, "slot"), herd_msg_text(join, "host"),
                            herd_msg_text(join, "card"));
    w->remote = herd_msg_int(join, "remote");
    if (hooks->joined)
        hooks->joined(hooks->arg, w, join);
}

/* Ends a worker's process. Returns what the stop hook does. */
static const char *dismiss(herd_coordinator *c, herd_worker *w) {
    const herd_worker_hooks *hooks = &c->options.hooks;
    if (!w->peer)
        return NULL;
    herd_peers_drop(c->peers, w->peer);
    w->peer = NULL;
    return hooks->stop ? hooks->stop(hooks->arg, w) : NULL;
}

static void end_group(void *coordinator) {
    herd_coordinator *c = coordinator;
    HERD_EACH (member, c->group) {
        dismiss(c, *member);
        (*member)->awaited_until = herd_now() + c->options.patience;
    }
    c->group.n = 0;
}

/* Seconds to wait for workers that may never come. */
static double short_wait(const herd_coordinator *c) {
    return c->options.patience / 4;
}

/* Applies the rules to a member that is lost or has sent its last message. */
static void handle_failure(herd_coordinator *c, herd_worker *w, herd_event event) {
    const herd_msg *last = event.message;
    const char *ending = dismiss(c, w);
    const char *why = last           ? herd_msg_text(last, "why")
                      : event.silent ? "it has fallen silent"
                      : ending       ? ending
                                     : "it has ended";
    if (last && herd_msg_is(last, HERD_TRANSPORT_FAILED)) {
        c->transport = herd_transport_fallback(c->transport);
        HERD_WARN("Worker %s: %s. Falling back to --averaging=%s.", w->name, why,
                  herd_transport_name(c->transport));
    } else if (c->options.recovers &&
               (c->penalty += last ? FAILURE_PENALTY : LOSS_PENALTY) < PENALTY_LIMIT) {
        HERD_WARN("Worker %s: %s. Going back to the last checkpoint.", w->name, why);
    } else {
        herd_fail(c->cx, "worker %s: %s", w->name, why);
        if (last && herd_msg_int(last, "status"))
            herd_set_status(c->cx, herd_msg_int(last, "status"));
    }
    end_group(c);
    /* The whole PC of a lost worker may be gone, and that of a silent one probably is. */
    HERD_EACH (other, c->known)
        if (!last && (*other)->pc == w->pc)
            (*other)->awaited_until =
                fmin((*other)->awaited_until, event.silent ? 0 : herd_now() + short_wait(c));
}

/* Handles one event, and returns it if it is a member's message for the caller. */
static herd_event handle_event(herd_coordinator *c) {
    herd_event event = herd_peers_wait(c->peers, TICK);
    const herd_msg *m = event.message;
    if (!event.from)
        return event;
    if (!event.from->owner)
        admit(c, event.from, m);
    else if (event.from->rank < 0)
        dismiss(c, event.from->owner);
    else if (!m || herd_msg_is(m, HERD_WORKER_FAILED) || herd_msg_is(m, HERD_TRANSPORT_FAILED))
        handle_failure(c, event.from->owner, event);
    else
        return event;
    return (herd_event){0};
}

static void start_workers(const herd_coordinator *c) {
    if (!herd_error(c->cx))
        c->options.hooks.start(c->options.hooks.arg);
}

herd_coordinator *herd_coordinator_new(herd_ctx *cx, herd_coordinator_options options) {
    herd_coordinator *c = HERD_NEW(cx, herd_coordinator, 1);
    int listener = options.rendezvous ? options.rendezvous->listener : -1;
    herd_ctx *own = herd_ctx_new(cx); /* Made first, so that it is freed after end_group has run. */
    *c = (herd_coordinator){.cx = own,
                            .options = options,
                            .peers = herd_peers_new(own, listener, options.patience),
                            .transport = options.transport};
    herd_defer(cx, end_group, c);
    return c;
}

static int count_present(const herd_coordinator *c) {
    int count = 0;
    HERD_EACH (w, c->known)
        count += (*w)->peer != NULL;
    return count;
}

bool herd_coordinator_has_newcomers(const herd_coordinator *c) {
    return count_present(c) > c->group.n;
}

static bool any_awaited(const herd_coordinator *c) {
    HERD_EACH (w, c->known)
        if (herd_now() < (*w)->awaited_until)
            return true;
    return false;
}

/* A queue may start only some of the workers, so the first group waits for the rest only briefly.
 * Later groups wait for the members of the group before. */
static void wait_for_workers(herd_coordinator *c) {
    for (double first = 0; start_workers(c), !herd_error(c->cx); handle_event(c)) {
        int present = count_present(c);
        first = !present ? 0 : first > 0 ? first : herd_now();
        bool enough =
            c->groups > 0 || present >= c->options.expected || herd_now() - first > short_wait(c);
        if (present && enough && !any_awaited(c))
            return;
    }
}

/* Rank 0 writes the models, so it is best where they need not cross the network. */
static void rank_workers(herd_coordinator *c) {
    for (int remote = 0; remote < 2; remote++)
        HERD_EACH (w, c->known)
            if ((*w)->peer && (*w)->remote == remote) {
                (*w)->peer->rank = c->group.n;
                *HERD_PUSH(c->cx, c->group) = *w;
            }
}

/* The address by which the other members reach this one. For the coordinator's own PC it is the one
 * at which another PC connected, or loopback if there is no other. */
static const char *address_of(const herd_coordinator *c, herd_ctx *cx, const herd_worker *w) {
    route own = route_to(w->peer);
    struct in_addr found = own.local ? (struct in_addr){htonl(INADDR_LOOPBACK)} : own.far;
    HERD_EACH (member, c->group) {
        route other = route_to((*member)->peer);
        if (own.local && !other.local)
            found = other.near;
    }
    return herd_strdup(cx, inet_ntoa(found));
}

static bool cards_are_shared(herd_workers group) {
    for (int a = 0; a < group.n; a++)
        for (int b = 0; b < a; b++)
            if (group.v[a]->pc == group.v[b]->pc && !strcmp(group.v[a]->card, group.v[b]->card))
                return true;
    return false;
}

void herd_coordinator_form_group(herd_coordinator *c) {
    end_group(c);
    wait_for_workers(c);
    if (herd_error(c->cx))
        return;
    rank_workers(c);
    c->groups++;
    herd_ctx *cx = herd_ctx_new(c->cx);
    bool shared = cards_are_shared(c->group);
    for (int rank = 0; rank < c->group.n; rank++) {
        herd_msg *m = herd_msg_new(cx, "group");
        herd_msg_put_number(m, "number", c->groups);
        herd_msg_put_number(m, "rank", rank);
        HERD_EACH (member, c->group)
            herd_msg_put_number(m, "pc", (*member)->pc);
        herd_msg_put_number(m, "cards-shared", shared);
        herd_msg_put(m, "transport", herd_transport_name(c->transport));
        herd_msg_put(m, "address", address_of(c, cx, c->group.v[rank]));
        herd_coordinator_send(c, rank, m);
    }
    herd_ctx_free(cx);
}

void herd_coordinator_send(const herd_coordinator *c, int rank, const herd_msg *m) {
    if (rank < c->group.n)
        herd_channel_send(c->group.v[rank]->peer->channel, m);
}

const herd_msg *herd_coordinator_next(herd_coordinator *c, int *rank) {
    while (c->group.n && !herd_error(c->cx)) {
        start_workers(c);
        herd_event event = handle_event(c);
        if (event.message) {
            *rank = event.from->rank;
            return event.message;
        }
    }
    return NULL;
}

void herd_coordinator_note_checkpoint(herd_coordinator *c) {
    c->penalty = 0;
}
