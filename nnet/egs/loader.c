/* One thread runs the filters and keeps a ring of minibatches full. That thread alone takes and
 * returns examples; the consumer borrows the minibatches. */
#include "egs/loader.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "egs/filter.h"

enum { MOST_AHEAD = 24, AHEAD_BYTES = 16 << 20, MAX_HELPERS = 5 };
enum { RING = MOST_AHEAD + HERD_MOST_HELD + 1 };

struct herd_loader {
    herd_ctx *cx;
    herd_filter *egs; /* The thread's own, as is its context. */
    herd_thread_pool *thread_pool;
    pthread_t thread;
    int cancel;

    pthread_mutex_t lock;
    pthread_cond_t filled, drained;
    const herd_batch *ring[RING];
    long made, lent, returned; /* Counts of minibatches. */
    int depth;                 /* How many to make beyond those that were lent. */
    int held;                  /* The consumer's own. */
    bool ended, stopping;
};

static bool is_half_empty(const herd_loader *loader) {
    return loader->made - loader->lent <= loader->depth / 2;
}

/* Once the ring is full, this waits until half of it is free, so that the consumer seldom has to
 * wake the thread. Returns how many minibatches the consumer has finished with, or -1 to stop. */
static long await_room(herd_loader *loader) {
    pthread_mutex_lock(&loader->lock);
    if (loader->made - loader->lent >= loader->depth)
        while (!is_half_empty(loader) && !loader->stopping)
            pthread_cond_wait(&loader->drained, &loader->lock);
    long returned = loader->stopping ? -1 : loader->returned;
    pthread_mutex_unlock(&loader->lock);
    return returned;
}

static int depth_for(const herd_eg *eg) {
    const herd_eg *part = eg->parts.n ? eg->parts.v[0] : eg;
    size_t bytes = (part->arena.used + part->bulk.used) * HERD_MAX(eg->parts.n, 1);
    return (int)HERD_MIN(2 + AHEAD_BYTES / bytes, MOST_AHEAD);
}

/* Adds a minibatch to the ring, or marks the end if it is NULL. */
static void publish(herd_loader *loader, const herd_batch *batch, int depth) {
    pthread_mutex_lock(&loader->lock);
    if (batch)
        loader->ring[loader->made++ % RING] = batch;
    loader->ended = !batch;
    loader->depth = depth;
    pthread_mutex_unlock(&loader->lock);
    pthread_cond_signal(&loader->filled);
}

static void *produce(void *self) {
    herd_loader *loader = self;
    herd_in_cancel_by(loader->cancel);
    herd_filter *egs = loader->egs;
    herd_eg *held[RING] = {0};
    for (long recycled = 0, returned; (returned = await_room(loader)) >= 0;) {
        while (recycled < returned)
            herd_eg_return(held[recycled++ % RING]);
        herd_eg **eg = &held[loader->made % RING];
        *eg = herd_egs_next_unjoined(egs);
        const herd_batch *batch = *eg ? herd_batch_of(egs->cx, *eg, loader->thread_pool) : NULL;
        if (*eg && !batch)
            herd_blame(egs->cx, "%s", egs->name);
        if (!batch)
            break;
        publish(loader, batch, depth_for(*eg));
    }
    publish(loader, NULL, MOST_AHEAD);
    return NULL;
}

static void stop(void *self) {
    herd_loader *loader = self;
    pthread_mutex_lock(&loader->lock);
    loader->stopping = true;
    pthread_mutex_unlock(&loader->lock);
    pthread_cond_signal(&loader->drained);
    eventfd_write(loader->cancel, 1);
    pthread_join(loader->thread, NULL);
    close(loader->cancel);
}

herd_loader *herd_loader_open(herd_ctx *cx, herd_filter *last) {
    herd_loader *loader = HERD_NEW(cx, herd_loader, 1);
    *loader = (herd_loader){.cx = cx,
                            .egs = last,
                            .depth = MOST_AHEAD,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .filled = PTHREAD_COND_INITIALIZER,
                            .drained = PTHREAD_COND_INITIALIZER};
    if (herd_error(cx))
        return loader;
    if ((loader->cancel = eventfd(0, EFD_CLOEXEC)) < 0) {
        herd_fail(cx, "cannot start reading %s: %m", last->name);
        return loader;
    }
    loader->thread_pool = herd_thread_pool_new(cx, HERD_MIN(MAX_HELPERS, herd_cpu_count() / 2 - 1));
    int error = pthread_create(&loader->thread, NULL, produce, loader);
    if (error) {
        herd_fail(cx, "cannot start a thread to read %s: %s", last->name, strerror(error));
        close(loader->cancel);
        return loader;
    }
    herd_defer(cx, stop, loader);
    return loader;
}

void herd_loader_hold(herd_loader *loader, int count) {
    loader->held = count;
}

const herd_batch *herd_loader_next(herd_loader *loader) {
    if (herd_error(loader->cx))
        return NULL;
    pthread_mutex_lock(&loader->lock);
    loader->returned = HERD_MAX(loader->returned, loader->lent - loader->held);
    if (is_half_empty(loader))
        pthread_cond_signal(&loader->drained);
    while (loader->lent == loader->made && !loader->ended)
        pthread_cond_wait(&loader->filled, &loader->lock);
    const herd_batch *batch =
        loader->lent < loader->made ? loader->ring[loader->lent++ % RING] : NULL;
    pthread_mutex_unlock(&loader->lock);
    if (!batch && herd_error(loader->egs->cx))
        herd_fail(loader->cx, "%s", herd_error(loader->egs->cx));
    return batch;
}
