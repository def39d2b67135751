#include "steps/train/worker_pool.h"

#include <arpa/inet.h>
#include <stdio.h>

/* A run ends when its setbacks since the last checkpoint add up to the limit. A worker that says
 * why it failed will probably fail again, unlike a PC that is lost. */
enum { LOSS = 1, FAILURE = 4, TOO_MANY_SETBACKS = 10 };
#define TICK 0.2

static herd_worker *worker_for(herd_crowd *c, int slot, const char *host) {
    herd_home *home = NULL;
    HERD_EACH (each, c->known) {
        if (strcmp((*each)->host, host) != 0)
            continue;
        if ((*each)->slot == slot && !(*each)->guest)
            return *each;
        home = (*each)->home;
    }
    if (!home) {
        home = HERD_NEW(c->cx, herd_home, 1);
        home->holds = HERD_NEW(c->cx, bool, (size_t)c->recipe->archives + 1);
    }
    herd_worker *w = *HERD_PUSH(c->cx, c->known) = HERD_NEW(c->cx, herd_worker, 1);
    *w = (herd_worker){slot, herd_strdup(c->cx, host), herd_format(c->cx, "%s/%d", host, slot),
                       .home = home};
    return w;
}

static void admit(herd_crowd *c, herd_guest *guest, const herd_msg *m) {
    if (!herd_meeting_admits(herd_launcher_meeting(c->launcher), m)) {
        herd_hub_drop(c->hub, guest);
        return;
    }
    herd_worker *w = guest->owner =
        worker_for(c, herd_msg_int(m, "slot"), herd_msg_text(m, "host"));
    w->guest = guest;
    w->remote = herd_msg_int(m, "remote");
    herd_ints held = herd_msg_ints(m->cx, m, "holds");
    HERD_EACH (archive, held)
        if (*archive >= 1 && *archive <= c->recipe->archives)
            herd_home_add(w->home, *archive);
    herd_launcher_greet(c->launcher, w->slot);
}

static void dismiss(herd_crowd *c, herd_worker *w) {
    herd_hub_drop(c->hub, w->guest);
    w->guest = NULL;
}

static void break_up(herd_crowd *c, const herd_worker *w, herd_news news) {
    const char *why = news.message  ? herd_msg_text(news.message, "why")
                      : news.silent ? "it has fallen silent"
                                    : "it has ended";
    if (news.message && herd_msg_is(news.message, HERD_UNABLE)) {
        c->means = herd_means_fallback(c->means);
        HERD_WARN("Worker %s: %s. Falling back to --averaging=%s.", w->name, why,
                  herd_means_name(c->means));
    } else if ((c->setbacks += news.message ? FAILURE : LOSS) >= TOO_MANY_SETBACKS) {
        herd_fail(c->cx, "worker %s: %s", w->name, why);
    } else {
        HERD_WARN("Worker %s: %s. Going back to the last checkpoint.", w->name, why);
    }
    c->expected = c->team.n;
    HERD_EACH (member, c->team) {
        c->expected -= news.silent && (*member)->home == w->home;
        dismiss(c, *member);
    }
    c->team.n = 0;
}

/* Deals with one piece of news, and returns it if it is a member's answer. */
static herd_news listen_once(herd_crowd *c) {
    herd_launcher_tend(c->launcher);
    herd_news news = herd_hub_wait(c->hub, TICK);
    const herd_msg *m = news.message;
    if (!news.from)
        return news;
    if (!news.from->owner) {
        admit(c, news.from, m);
    } else if (news.from->rank < 0) {
        dismiss(c, news.from->owner);
    } else if (!m || herd_msg_is(m, "failed") || herd_msg_is(m, HERD_UNABLE)) {
        break_up(c, news.from->owner, news);
    } else if (herd_msg_is(m, "saved")) {
        c->setbacks = 0;
        c->on_saved(c->arg, herd_msg_int(m, "stage"));
    } else {
        return news;
    }
    return (herd_news){0};
}

const herd_msg *herd_crowd_await(herd_crowd *c, const char *type, int *rank) {
    while (c->team.n && !herd_error(c->cx)) {
        herd_news news = listen_once(c);
        if (news.message && herd_msg_is(news.message, type)) {
            *rank = news.from->rank;
            return news.message;
        }
    }
    return NULL;
}

void herd_crowd_send(const herd_crowd *c, int rank, const herd_msg *m) {
    if (rank < c->team.n)
        herd_wire_send(c->team.v[rank]->guest->wire, m);
}

static int count_present(const herd_crowd *c) {
    int count = 0;
    HERD_EACH (w, c->known)
        count += (*w)->guest != NULL;
    return count;
}

bool herd_crowd_has_newcomers(const herd_crowd *c) {
    return count_present(c) > c->team.n;
}

/* --cmd cannot start all or none, so the wait for a full set is short. */
static void wait_for_workers(herd_crowd *c) {
    enum { QUIET_SECONDS = 30 };
    double began = herd_now(), first = 0;
    for (bool told = false; !herd_error(c->cx); listen_once(c)) {
        int present = count_present(c);
        first = !present ? 0 : first > 0 ? first : herd_now();
        if (present && (present >= c->expected || herd_now() - first > c->recipe->patience / 4))
            return;
        if (!present && !told && (told = herd_now() - began > QUIET_SECONDS))
            printf("Waiting for '%s' to start a worker\n", c->recipe->cmd);
    }
}

/* The address by which the other PCs reach a member's. For this PC that is where they came in. */
static const char *address_of(const herd_crowd *c, herd_ctx *cx, const herd_worker *w) {
    struct in_addr found = {htonl(INADDR_LOOPBACK)};
    HERD_EACH (member, c->team) {
        struct sockaddr_in near = {0}, far = {0};
        getsockname((*member)->guest->wire->in, (struct sockaddr *)&near,
                    &(socklen_t){sizeof near});
        getpeername((*member)->guest->wire->in, (struct sockaddr *)&far, &(socklen_t){sizeof far});
        if (near.sin_addr.s_addr == far.sin_addr.s_addr)
            continue;
        found = *member == w ? far.sin_addr : near.sin_addr;
        if (*member == w)
            break;
    }
    return herd_strdup(cx, inet_ntoa(found));
}

/* Rank 0 writes the models, so it is best where they need not cross the network. */
static void rank_workers(herd_crowd *c) {
    c->team.n = 0;
    for (int remote = 0; remote < 2; remote++)
        HERD_EACH (w, c->known)
            if ((*w)->guest && (*w)->remote == remote) {
                (*w)->guest->rank = c->team.n;
                *HERD_PUSH(c->cx, c->team) = *w;
            }
}

void herd_crowd_form_team(herd_crowd *c, int stage) {
    if (!c->team.n)
        wait_for_workers(c);
    if (herd_error(c->cx))
        return;
    rank_workers(c);
    c->teams++;
    herd_ctx *cx = herd_ctx_new(c->cx);
    herd_text names = herd_text_new(cx);
    for (int rank = 0; rank < c->team.n; rank++) {
        herd_msg *m = herd_msg_new(cx, "team");
        herd_msg_put_number(m, "number", c->teams);
        herd_msg_put_number(m, "rank", rank);
        herd_msg_put_number(m, "size", c->team.n);
        herd_msg_put_number(m, "stage", stage);
        herd_msg_put(m, "means", herd_means_name(c->means));
        herd_msg_put(m, "address", address_of(c, cx, c->team.v[rank]));
        herd_crowd_send(c, rank, m);
        herd_text_printf(&names, " %s", c->team.v[rank]->name);
    }
    const herd_msg *ready = NULL;
    for (int count = 0, rank; count < c->team.n; count++)
        if (!(ready = herd_crowd_await(c, "ready", &rank)))
            break;
    if (ready)
        printf("Workers:%s, averaging through %s\n", names.v, herd_msg_text(ready, "means"));
    herd_ctx_free(cx);
}
