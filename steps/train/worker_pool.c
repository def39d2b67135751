#include "steps/train/worker_pool.h"

#include <arpa/inet.h>
#include <stdio.h>

/* A run ends when its setbacks since the last checkpoint add up to the limit. A worker that says
 * why it failed will probably fail again, unlike a PC that is lost. */
enum { LOSS = 1, FAILURE = 4, TOO_MANY_SETBACKS = 10 };
#define TICK 0.2

static herd_worker *worker_for(herd_worker_pool *c, int slot, const char *host) {
    herd_host_cache *host_cache = NULL;
    HERD_EACH (each, c->known) {
        if (strcmp((*each)->host, host) != 0)
            continue;
        if ((*each)->slot == slot && !(*each)->peer)
            return *each;
        host_cache = (*each)->host_cache;
    }
    if (!host_cache) {
        host_cache = HERD_NEW(c->cx, herd_host_cache, 1);
        host_cache->holds = HERD_NEW(c->cx, bool, (size_t)c->options->archives + 1);
    }
    herd_worker *w = *HERD_PUSH(c->cx, c->known) = HERD_NEW(c->cx, herd_worker, 1);
    *w = (herd_worker){slot, herd_strdup(c->cx, host), herd_format(c->cx, "%s/%d", host, slot),
                       .host_cache = host_cache};
    return w;
}

static void admit(herd_worker_pool *c, herd_peer *peer, const herd_msg *m) {
    if (!herd_rendezvous_admits(herd_launcher_meeting(c->launcher), m)) {
        herd_coordinator_drop(c->coordinator, peer);
        return;
    }
    herd_worker *w = peer->owner = worker_for(c, herd_msg_int(m, "slot"), herd_msg_text(m, "host"));
    w->peer = peer;
    w->remote = herd_msg_int(m, "remote");
    herd_ints held = herd_msg_ints(m->cx, m, "holds");
    HERD_EACH (archive, held)
        if (*archive >= 1 && *archive <= c->options->archives)
            herd_host_cache_add(w->host_cache, *archive);
    herd_launcher_note_join(c->launcher, w->slot);
}

static void dismiss(herd_worker_pool *c, herd_worker *w) {
    herd_coordinator_drop(c->coordinator, w->peer);
    w->peer = NULL;
}

static void break_up(herd_worker_pool *c, const herd_worker *w, herd_event event) {
    const char *why = event.message  ? herd_msg_text(event.message, "why")
                      : event.silent ? "it has fallen silent"
                                     : "it has ended";
    if (event.message && herd_msg_is(event.message, HERD_UNABLE)) {
        c->transport = herd_transport_fallback(c->transport);
        HERD_WARN("Worker %s: %s. Falling back to --averaging=%s.", w->name, why,
                  herd_transport_name(c->transport));
    } else if ((c->setbacks += event.message ? FAILURE : LOSS) >= TOO_MANY_SETBACKS) {
        herd_fail(c->cx, "worker %s: %s", w->name, why);
    } else {
        HERD_WARN("Worker %s: %s. Going back to the last checkpoint.", w->name, why);
    }
    c->expected = c->group.n;
    HERD_EACH (member, c->group) {
        c->expected -= event.silent && (*member)->host_cache == w->host_cache;
        dismiss(c, *member);
    }
    c->group.n = 0;
}

/* Deals with one piece of news, and returns it if it is a member's answer. */
static herd_event listen_once(herd_worker_pool *c) {
    herd_launcher_poll(c->launcher);
    herd_event event = herd_coordinator_wait(c->coordinator, TICK);
    const herd_msg *m = event.message;
    if (!event.from)
        return event;
    if (!event.from->owner) {
        admit(c, event.from, m);
    } else if (event.from->rank < 0) {
        dismiss(c, event.from->owner);
    } else if (!m || herd_msg_is(m, "failed") || herd_msg_is(m, HERD_UNABLE)) {
        break_up(c, event.from->owner, event);
    } else if (herd_msg_is(m, "saved")) {
        c->setbacks = 0;
        c->on_saved(c->arg, herd_msg_int(m, "stage"));
    } else {
        return event;
    }
    return (herd_event){0};
}

const herd_msg *herd_worker_pool_await(herd_worker_pool *c, const char *type, int *rank) {
    while (c->group.n && !herd_error(c->cx)) {
        herd_event event = listen_once(c);
        if (event.message && herd_msg_is(event.message, type)) {
            *rank = event.from->rank;
            return event.message;
        }
    }
    return NULL;
}

void herd_worker_pool_send(const herd_worker_pool *c, int rank, const herd_msg *m) {
    if (rank < c->group.n)
        herd_channel_send(c->group.v[rank]->peer->channel, m);
}

static int count_present(const herd_worker_pool *c) {
    int count = 0;
    HERD_EACH (w, c->known)
        count += (*w)->peer != NULL;
    return count;
}

bool herd_worker_pool_has_newcomers(const herd_worker_pool *c) {
    return count_present(c) > c->group.n;
}

/* --cmd cannot start all or none, so the wait for a full set is short. */
static void wait_for_workers(herd_worker_pool *c) {
    enum { QUIET_SECONDS = 30 };
    double began = herd_now(), first = 0;
    for (bool told = false; !herd_error(c->cx); listen_once(c)) {
        int present = count_present(c);
        first = !present ? 0 : first > 0 ? first : herd_now();
        if (present && (present >= c->expected || herd_now() - first > c->options->patience / 4))
            return;
        if (!present && !told && (told = herd_now() - began > QUIET_SECONDS))
            printf("Waiting for '%s' to start a worker\n", c->options->cmd);
    }
}

/* The address by which the other PCs reach a member's. For this PC that is where they came in. */
static const char *address_of(const herd_worker_pool *c, herd_ctx *cx, const herd_worker *w) {
    struct in_addr found = {htonl(INADDR_LOOPBACK)};
    HERD_EACH (member, c->group) {
        struct sockaddr_in near = {0}, far = {0};
        getsockname((*member)->peer->channel->in, (struct sockaddr *)&near,
                    &(socklen_t){sizeof near});
        getpeername((*member)->peer->channel->in, (struct sockaddr *)&far,
                    &(socklen_t){sizeof far});
        if (near.sin_addr.s_addr == far.sin_addr.s_addr)
            continue;
        found = *member == w ? far.sin_addr : near.sin_addr;
        if (*member == w)
            break;
    }
    return herd_strdup(cx, inet_ntoa(found));
}

/* Rank 0 writes the models, so it is best where they need not cross the network. */
static void rank_workers(herd_worker_pool *c) {
    c->group.n = 0;
    for (int remote = 0; remote < 2; remote++)
        HERD_EACH (w, c->known)
            if ((*w)->peer && (*w)->remote == remote) {
                (*w)->peer->rank = c->group.n;
                *HERD_PUSH(c->cx, c->group) = *w;
            }
}

void herd_worker_pool_form_group(herd_worker_pool *c, int stage) {
    if (!c->group.n)
        wait_for_workers(c);
    if (herd_error(c->cx))
        return;
    rank_workers(c);
    c->groups++;
    herd_ctx *cx = herd_ctx_new(c->cx);
    herd_text names = herd_text_new(cx);
    for (int rank = 0; rank < c->group.n; rank++) {
        herd_msg *m = herd_msg_new(cx, "team");
        herd_msg_put_number(m, "number", c->groups);
        herd_msg_put_number(m, "rank", rank);
        herd_msg_put_number(m, "size", c->group.n);
        herd_msg_put_number(m, "stage", stage);
        herd_msg_put(m, "means", herd_transport_name(c->transport));
        herd_msg_put(m, "address", address_of(c, cx, c->group.v[rank]));
        herd_worker_pool_send(c, rank, m);
        herd_text_printf(&names, " %s", c->group.v[rank]->name);
    }
    const herd_msg *ready = NULL;
    for (int count = 0, rank; count < c->group.n; count++)
        if (!(ready = herd_worker_pool_await(c, "ready", &rank)))
            break;
    if (ready)
        printf("Workers:%s, averaging through %s\n", names.v, herd_msg_text(ready, "means"));
    herd_ctx_free(cx);
}
