#include "distributed/coordinator.h"

#include <math.h>
#include <string.h>
#include <sys/socket.h>

#include "base/log.h"
#include "distributed/faults.h"
#include "distributed/member.h"
#include "distributed/route.h"

/* Seconds. */
#define TICK 0.2       /* Between calls of the start hook. */
#define CAUSE_WAIT 0.3 /* For the loss that may be behind a failure of the transport. */
/* Multiples of the patience. */
#define SHORT_WAIT 0.25     /* For workers that may never come. */
#define RETURN_WAIT 10.0    /* For a lost PC, when only faulty ones are left. */
#define FALLBACK_PAUSE 15.0 /* From the first fallback to the next try. */

/* Two PCs may have one name. The second is then called by its address. */
static int pc_of(herd_coordinator *c, const char *host, const char *address) {
    bool name_taken = false;
    HERD_EACH (pc, c->pcs) {
        if (!strcmp(pc->host, host) && !strcmp(pc->address, address))
            return (int)(pc - c->pcs.v);
        name_taken |= !strcmp(pc->name, host);
    }
    const char *name = !name_taken ? host : *address ? address : "localhost";
    *HERD_PUSH(c->cx, c->pcs) = (herd_known_pc){
        herd_strdup(c->cx, host), herd_strdup(c->cx, address), herd_strdup(c->cx, name)};
    return c->pcs.n - 1;
}

/* Gives a new process to the worker of its slot and PC. */
static herd_worker *attach(herd_coordinator *c, herd_peer *peer, int slot, const char *host,
                           const char *card) {
    int pc = pc_of(c, host, herd_peer_address(peer->cx, peer));
    const char *pc_name = c->pcs.v[pc].name;
    herd_worker *w = NULL;
    HERD_EACH (each, c->known)
        if ((*each)->pc == pc && (*each)->slot == slot && !(*each)->peer)
            w = *each;
    if (!w) {
        w = *HERD_PUSH(c->cx, c->known) = HERD_NEW(c->cx, herd_worker, 1);
        w->slot = slot;
        w->pc = pc;
        w->name = herd_format(c->cx, "%s%s%d", pc_name, *pc_name ? "/" : "", slot);
    }
    w->device = herd_known_device_find(c->cx, &c->devices, pc, pc_name, card);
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
    if (!herd_rendezvous_admits(c->options.rendezvous, join) || peer->channel->closed) {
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

static void end_group(herd_coordinator *c) {
    HERD_EACH (member, c->group) {
        dismiss(c, *member);
        (*member)->awaited_until = herd_now() + c->options.patience;
    }
    c->group.n = 0;
}

void herd_coordinator_let_go(herd_coordinator *c, int slot) {
    end_group(c);
    HERD_EACH (w, c->known)
        if ((*w)->slot == slot) {
            dismiss(c, *w);
            (*w)->awaited_until = 0;
        }
}

static bool is_usable(const herd_worker *w) {
    return w->peer && !herd_is_set_aside(w->device);
}

static int count_usable(const herd_coordinator *c) {
    int count = 0;
    HERD_EACH (w, c->known)
        count += is_usable(*w);
    return count;
}

int herd_coordinator_count_set_aside(const herd_coordinator *c) {
    int count = 0;
    HERD_EACH (w, c->known)
        count += (*w)->peer && !is_usable(*w);
    return count;
}

static void blame(herd_coordinator *c, const herd_worker *w, herd_fault fault, const char *why) {
    bool alone = true;
    HERD_EACH (other, c->known)
        alone &= !is_usable(*other) || (*other)->device == w->device;
    const char *card = w->device->card;
    char *who =
        *card ? herd_format(c->cx, "%s, on GPU %s", w->name, card) : herd_strdup(c->cx, w->name);
    if (c->options.recovers &&
        herd_blame_device(c->devices, w->device, fault, alone, c->options.patience))
        HERD_WARN("Worker %s: %s. Going back to the last checkpoint.", who, why);
    else
        herd_fail(c->cx, "worker %s: %s", who, why);
    herd_release(who);
    end_group(c);
}

/* For a member that is lost, or has said that it cannot go on. */
static void handle_fault(herd_coordinator *c, herd_event event) {
    herd_worker *w = event.from->owner;
    if (event.message) {
        blame(c, w, HERD_FAULT_FAILED, herd_msg_text(event.message, "why"));
        if (herd_error(c->cx) && herd_msg_int(event.message, "status"))
            herd_set_status(c->cx, herd_msg_int(event.message, "status"));
        return;
    }
    const char *ending = dismiss(c, w);
    blame(c, w, HERD_FAULT_LOST,
          event.silent ? "it has fallen silent"
          : ending     ? ending
                       : "it has ended");
    /* The whole PC of a lost worker may be gone, and that of a silent one probably is. */
    double until = event.silent ? 0 : herd_now() + SHORT_WAIT * c->options.patience;
    HERD_EACH (other, c->known)
        if ((*other)->pc == w->pc)
            (*other)->awaited_until = fmin((*other)->awaited_until, until);
}

/* Waits for one event and handles it. Returns it if it is a member's message, other than a fault.
 */
static herd_event handle_event(herd_coordinator *c) {
    herd_event event = herd_peers_wait(c->peers, TICK);
    if (!event.from)
        return event;
    if (!event.from->owner)
        admit(c, event.from, event.message);
    else if (event.from->rank < 0)
        dismiss(c, event.from->owner);
    else if (!event.message || herd_msg_is(event.message, HERD_WORKER_FAILED))
        handle_fault(c, event);
    else
        return event;
    return (herd_event){0};
}

/* NCCL also fails in the other ranks when one dies. So the transport is blamed only if no member
 * turns out to be lost. */
static void handle_transport_failure(herd_coordinator *c, herd_event event) {
    const herd_worker *w = event.from->owner;
    char *why = herd_strdup(c->cx, herd_msg_text(event.message, "why"));
    for (double end = herd_now() + CAUSE_WAIT; c->group.n && herd_now() < end;) {
        if (event.message && herd_msg_is(event.message, HERD_TRANSPORT_FAILED))
            event.from->ignored = true;
        event = handle_event(c);
    }
    if (c->group.n) {
        herd_fallback_step(c->cx, &c->fallback, c->group);
        HERD_WARN("Worker %s: %s. Falling back to --averaging=%s.", w->name, why,
                  herd_transport_name(c->fallback.present));
        end_group(c);
    }
    herd_release(why);
}

static void watch_progress(herd_coordinator *c) {
    double before = c->clock.seconds, elapsed = herd_awake_now(&c->clock) - before;
    herd_worker *stuck = herd_find_stuck(c->group, c->options.patience, elapsed);
    if (stuck)
        blame(c, stuck, HERD_FAULT_STUCK, herd_describe_stall(stuck->peer->cx, stuck));
}

static void start_workers(const herd_coordinator *c) {
    if (!herd_error(c->cx))
        c->options.hooks.start(c->options.hooks.arg);
}

/* Listening stops first, or a worker whose group has ended would call again for the next one. */
static void shut_down(void *coordinator) {
    herd_coordinator *c = coordinator;
    if (c->options.rendezvous)
        shutdown(c->options.rendezvous->listener, SHUT_RDWR);
    end_group(c);
}

herd_coordinator *herd_coordinator_new(herd_ctx *cx, herd_coordinator_options options) {
    herd_coordinator *c = HERD_NEW(cx, herd_coordinator, 1);
    int listener = options.rendezvous ? options.rendezvous->listener : -1;
    herd_ctx *own = herd_ctx_new(cx); /* Made first, so that it is freed after shut_down has run. */
    *c = (herd_coordinator){.cx = own,
                            .options = options,
                            .peers = herd_peers_new(own, listener, options.patience),
                            .fallback = {.best = options.transport,
                                         .present = options.transport,
                                         .pause = FALLBACK_PAUSE * options.patience},
                            .clock = {herd_now(), 0}};
    herd_defer(cx, shut_down, c);
    return c;
}

bool herd_coordinator_should_regroup(const herd_coordinator *c) {
    return HERD_MIN(count_usable(c), c->options.most) > c->group.n ||
           herd_fallback_has_expired(&c->fallback);
}

static bool any_awaited(const herd_coordinator *c) {
    HERD_EACH (w, c->known)
        if (herd_now() < (*w)->awaited_until && !herd_is_set_aside((*w)->device))
            return true;
    return false;
}

/* The seconds to wait for a sound worker when all that are here have been set aside. */
static double wait_for_sound(const herd_coordinator *c) {
    HERD_EACH (device, c->devices)
        if (!herd_is_set_aside(*device))
            return RETURN_WAIT * c->options.patience;
    return c->options.has_spares ? SHORT_WAIT * c->options.patience : 0;
}

/* A queue may start only some of the workers, so the first group waits for the rest only briefly.
 * Later groups wait for the members of the group before. */
static void wait_for_workers(herd_coordinator *c) {
    double began = herd_now();
    for (double first = 0; start_workers(c), !herd_error(c->cx); handle_event(c)) {
        if (!count_usable(c) && herd_coordinator_count_set_aside(c) &&
            herd_now() >= began + wait_for_sound(c))
            herd_take_back_devices(c->devices);
        int usable = count_usable(c);
        first = !usable ? 0 : first > 0 ? first : herd_now();
        bool enough = c->groups > 0 || usable >= c->options.expected ||
                      herd_now() - first > SHORT_WAIT * c->options.patience;
        if (usable && enough && !any_awaited(c))
            return;
    }
}

/* Devices that have never been set aside are chosen first. Rank 0 writes the models, so it is best
 * where they need not cross the network. */
static void rank_workers(herd_coordinator *c) {
    for (int drawbacks = 0; drawbacks < 4; drawbacks++)
        HERD_EACH (each, c->known) {
            herd_worker *w = *each;
            if (is_usable(w) && 2 * (w->device->pause > 0) + w->remote == drawbacks &&
                c->group.n < c->options.most) {
                w->peer->rank = c->group.n;
                *HERD_PUSH(c->cx, c->group) = w;
            }
        }
}

static bool cards_are_shared(herd_workers group) {
    for (int a = 0; a < group.n; a++)
        for (int b = 0; b < a; b++)
            if (group.v[a]->device == group.v[b]->device)
                return true;
    return false;
}

void herd_coordinator_form_group(herd_coordinator *c) {
    end_group(c);
    wait_for_workers(c);
    if (herd_error(c->cx))
        return;
    herd_announce_set_aside(c->devices);
    rank_workers(c);
    c->groups++;
    herd_ctx *cx = herd_ctx_new(c->cx);
    bool shared = cards_are_shared(c->group);
    herd_transport transport = herd_fallback_choose(&c->fallback, c->group);
    for (int rank = 0; rank < c->group.n; rank++) {
        herd_msg *m = herd_msg_new(cx, "group");
        herd_msg_put_number(m, "number", c->groups);
        herd_msg_put_number(m, "rank", rank);
        HERD_EACH (member, c->group)
            herd_msg_put_number(m, "pc", (*member)->pc);
        herd_msg_put_number(m, "cards-shared", shared);
        herd_msg_put(m, "transport", herd_transport_name(transport));
        herd_msg_put(m, "address", herd_member_address(cx, c->group, c->group.v[rank]));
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
        if (!event.message) {
            watch_progress(c);
        } else if (herd_msg_is(event.message, HERD_TRANSPORT_FAILED)) {
            handle_transport_failure(c, event);
        } else {
            *rank = event.from->rank;
            return event.message;
        }
    }
    return NULL;
}

void herd_coordinator_note_checkpoint(herd_coordinator *c) {
    herd_forgive_devices(c->devices);
}
