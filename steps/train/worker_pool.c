#include "steps/train/worker_pool.h"

#include <stdio.h>

static void start(void *arg) {
    const herd_worker_pool *pool = arg;
    bool any_present = false;
    HERD_EACH (w, pool->coordinator->known)
        any_present |= (*w)->peer != NULL;
    herd_lender_poll(pool->lender);
    herd_launcher_add_spares(pool->launcher, herd_coordinator_count_set_aside(pool->coordinator));
    herd_launcher_poll(pool->launcher, any_present);
}

/* The workers of one PC share its cache. */
static herd_host_cache *host_cache_of(const herd_worker_pool *pool, int pc) {
    HERD_EACH (w, pool->coordinator->known)
        if ((*w)->pc == pc && (*w)->data)
            return ((herd_worker_stats *)(*w)->data)->host_cache;
    herd_host_cache *host_cache = HERD_NEW(pool->cx, herd_host_cache, 1);
    host_cache->holds = HERD_NEW(pool->cx, bool, (size_t)pool->options->archives + 1);
    return host_cache;
}

static void joined(void *arg, herd_worker *w, const herd_msg *join) {
    (void)join;
    const herd_worker_pool *pool = arg;
    herd_worker_stats *stats = w->data;
    if (!stats) {
        stats = HERD_NEW(pool->cx, herd_worker_stats, 1);
        stats->host_cache = host_cache_of(pool, w->pc);
        w->data = stats;
    }
    herd_launcher_note_join(pool->launcher, w->slot);
}

herd_worker_pool *herd_worker_pool_new(herd_ctx *cx, const herd_train_options *options,
                                       herd_launcher *launcher, herd_capacity capacity,
                                       void (*on_saved)(void *arg, int stage), void *arg) {
    herd_worker_pool *pool = HERD_NEW(cx, herd_worker_pool, 1);
    int wanted = herd_launcher_wanted(launcher);
    herd_coordinator_options rules = {
        .hooks = {.arg = pool, .start = start, .joined = joined},
        .rendezvous = herd_launcher_rendezvous(launcher),
        .expected = capacity.runner ? HERD_MIN(wanted, capacity.free) : wanted,
        .most = wanted,
        .has_spares = herd_launcher_has_spares(launcher),
        .patience = options->patience,
        .transport = herd_parse_transport(cx, options->averaging),
        .recovers = true,
    };
    *pool = (herd_worker_pool){.cx = cx,
                               .options = options,
                               .launcher = launcher,
                               .lender = herd_lender_new(cx, options, capacity, launcher),
                               .coordinator = herd_coordinator_new(cx, rules),
                               .on_saved = on_saved,
                               .arg = arg};
    return pool;
}

const herd_msg *herd_worker_pool_await(herd_worker_pool *pool, const char *type, int *rank) {
    const herd_msg *m;
    while ((m = herd_coordinator_next(pool->coordinator, rank)) && !herd_msg_is(m, type))
        if (herd_msg_is(m, "saved")) {
            herd_coordinator_note_checkpoint(pool->coordinator);
            pool->on_saved(pool->arg, herd_msg_int(m, "stage"));
        }
    return m;
}

/* A PC's workers list its cached archives only until one list has arrived. */
static herd_msg *load_order(herd_ctx *cx, const herd_worker *w, int stage) {
    herd_host_cache *host_cache = ((herd_worker_stats *)w->data)->host_cache;
    herd_msg *load = herd_msg_new(cx, "load");
    herd_msg_put_number(load, "stage", stage);
    herd_msg_put_number(load, "list-cache", w->remote && !host_cache->listed);
    herd_msg_put_number(load, "needs-card", *w->device->card && !w->device->last_resort);
    return load;
}

static void note_ready(const herd_worker_pool *pool, const herd_worker *w, const herd_msg *ready) {
    herd_worker_stats *stats = w->data;
    stats->reach = herd_msg_int(ready, "reach");
    stats->state_bytes = herd_msg_number(ready, "state-bytes");
    stats->on_gpu = herd_msg_int(ready, "on-gpu");
    herd_host_cache *host_cache = stats->host_cache;
    herd_ints held = herd_msg_ints(ready->cx, ready, "holds");
    HERD_EACH (archive, held)
        if (*archive >= 1 && *archive <= pool->options->archives)
            herd_host_cache_add(host_cache, *archive);
    host_cache->listed = true;
}

bool herd_worker_pool_should_regroup(const herd_worker_pool *pool) {
    herd_ctx *cx = herd_ctx_new(pool->cx);
    bool lends = herd_lender_surplus(pool->lender, cx).n > 0;
    herd_ctx_free(cx);
    return lends || herd_coordinator_should_regroup(pool->coordinator);
}

void herd_worker_pool_form_group(herd_worker_pool *pool, int stage) {
    herd_coordinator *c = pool->coordinator;
    herd_ctx *cx = herd_ctx_new(pool->cx);
    herd_ints lent = herd_lender_surplus(pool->lender, cx);
    herd_launcher_release(pool->launcher, lent);
    HERD_EACH (slot, lent)
        herd_coordinator_let_go(c, *slot);
    herd_coordinator_form_group(c);
    herd_text names = herd_text_new(cx);
    for (int rank = 0; rank < c->group.n; rank++) {
        herd_coordinator_send(c, rank, load_order(cx, c->group.v[rank], stage));
        herd_text_printf(&names, " %s", c->group.v[rank]->name);
    }
    const herd_msg *ready = NULL;
    for (int count = 0, rank; count < c->group.n; count++) {
        if (!(ready = herd_worker_pool_await(pool, "ready", &rank)))
            break;
        note_ready(pool, c->group.v[rank], ready);
    }
    if (ready)
        printf("Workers:%s, averaging through %s\n", names.v, herd_msg_text(ready, "transport"));
    HERD_EACH (w, c->group)
        if (ready && !pool->told_of_firewall &&
            ((herd_worker_stats *)(*w)->data)->reach == HERD_REACHES_OWN_PC) {
            HERD_WARN("Worker %s cannot connect to other PCs' workers, so jobs move only inside "
                      "PCs. With a firewall, open some ports and give them as --ports.",
                      (*w)->name);
            pool->told_of_firewall = true;
        }
    herd_ctx_free(cx);
}
