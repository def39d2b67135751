/* One thread runs the stages and keeps a ring of minibatches full. Examples never leave its care:
 * the reader of the feed borrows one at a time. */
#include "egs/loader.h"

#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "egs/batch.h"
#include "egs/filter.h"

enum { RING = 24, RING_BYTES = 64 << 20, MAX_HELPERS = 5 };

struct herd_feed {
    herd_ctx *cx;
    herd_ctx *work; /* The thread's own. */
    const char *rspecifier;
    herd_crew *crew;
    pthread_t thread;
    int cancel;

    pthread_mutex_t lock;
    pthread_cond_t filled, drained;
    const herd_batch *ring[RING];
    long made, lent, returned; /* Minibatches so far. */
    int depth;                 /* How much of the ring to fill. */
    bool ended, stopping;
};

static bool is_half_empty(const herd_feed *feed) {
    return feed->made - feed->returned <= feed->depth / 2;
}

/* Once the ring is full it waits for half of it, so that the reader seldom has to wake it. Returns
 * how many minibatches the reader is done with, or -1 to stop. */
static long await_room(herd_feed *feed) {
    pthread_mutex_lock(&feed->lock);
    if (feed->made - feed->returned >= feed->depth)
        while (!is_half_empty(feed) && !feed->stopping)
            pthread_cond_wait(&feed->drained, &feed->lock);
    long returned = feed->stopping ? -1 : feed->returned;
    pthread_mutex_unlock(&feed->lock);
    return returned;
}

static int depth_for(const herd_eg *eg) {
    const herd_eg *part = eg->parts.n ? eg->parts.v[0] : eg;
    size_t bytes = (part->arena.used + part->bulk.used) * HERD_MAX(eg->parts.n, 1);
    return (int)HERD_MIN(2 + RING_BYTES / bytes, RING);
}

/* NULL marks the end. */
static void publish(herd_feed *feed, const herd_batch *batch, int depth) {
    pthread_mutex_lock(&feed->lock);
    if (batch)
        feed->ring[feed->made++ % RING] = batch;
    feed->ended = !batch;
    feed->depth = depth;
    pthread_mutex_unlock(&feed->lock);
    pthread_cond_signal(&feed->filled);
}

static void *produce(void *self) {
    herd_feed *feed = self;
    herd_in_cancel_by(feed->cancel);
    herd_stage *egs = herd_egs_open(feed->work, feed->rspecifier, HERD_ANY_EGS);
    herd_eg *held[RING] = {0};
    for (long recycled = 0, returned; (returned = await_room(feed)) >= 0;) {
        while (recycled < returned)
            herd_eg_return(held[recycled++ % RING]);
        herd_eg **eg = &held[feed->made % RING];
        *eg = herd_egs_next_unjoined(egs);
        const herd_batch *batch = *eg ? herd_batch_of(feed->work, *eg, feed->crew) : NULL;
        if (*eg && !batch)
            herd_blame(feed->work, "%s", feed->rspecifier);
        if (!batch)
            break;
        publish(feed, batch, depth_for(*eg));
    }
    publish(feed, NULL, RING);
    return NULL;
}

static void stop(void *self) {
    herd_feed *feed = self;
    pthread_mutex_lock(&feed->lock);
    feed->stopping = true;
    pthread_mutex_unlock(&feed->lock);
    pthread_cond_signal(&feed->drained);
    eventfd_write(feed->cancel, 1);
    pthread_join(feed->thread, NULL);
    close(feed->cancel);
    herd_ctx_free(feed->work);
}

herd_feed *herd_feed_open(herd_ctx *cx, const char *rspecifier) {
    herd_feed *feed = HERD_NEW(cx, herd_feed, 1);
    *feed = (herd_feed){.cx = cx,
                        .rspecifier = herd_strdup(cx, rspecifier),
                        .depth = RING,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .filled = PTHREAD_COND_INITIALIZER,
                        .drained = PTHREAD_COND_INITIALIZER};
    if (herd_error(cx))
        return feed;
    if ((feed->cancel = eventfd(0, EFD_CLOEXEC)) < 0) {
        herd_fail(cx, "cannot start reading %s: %m", rspecifier);
        return feed;
    }
    feed->crew = herd_crew_new(cx, HERD_MIN(MAX_HELPERS, herd_cpu_count() / 2 - 1));
    feed->work = herd_ctx_new(NULL);
    int error = pthread_create(&feed->thread, NULL, produce, feed);
    if (error) {
        herd_fail(cx, "cannot start a thread to read %s: %s", rspecifier, strerror(error));
        close(feed->cancel);
        herd_ctx_free(feed->work);
        return feed;
    }
    herd_defer(cx, stop, feed);
    return feed;
}

const herd_batch *herd_feed_next(herd_feed *feed) {
    if (herd_error(feed->cx))
        return NULL;
    pthread_mutex_lock(&feed->lock);
    feed->returned = feed->lent;
    if (is_half_empty(feed))
        pthread_cond_signal(&feed->drained);
    while (feed->lent == feed->made && !feed->ended)
        pthread_cond_wait(&feed->filled, &feed->lock);
    const herd_batch *batch = feed->lent < feed->made ? feed->ring[feed->lent++ % RING] : NULL;
    pthread_mutex_unlock(&feed->lock);
    if (!batch && herd_error(feed->work))
        herd_fail(feed->cx, "%s", herd_error(feed->work));
    return batch;
}
