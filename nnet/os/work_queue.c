#include "os/work_queue.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct work_item {
    struct work_item *next;
    herd_ctx *own;
    void (*run)(herd_ctx *own, void *arg);
    void *arg;
} work_item;

struct herd_work_queue {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    work_item *first, **end;
    int left;
    bool apart, stopping;
    char *failure;
};

/* Called with the lock, which it lets go of meanwhile. */
static void do_first(herd_work_queue *e) {
    work_item now = *e->first;
    e->first = now.next;
    if (!e->first)
        e->end = &e->first;
    pthread_mutex_unlock(&e->lock);
    if (now.run)
        now.run(now.own, now.arg);
    char *failure = now.run && herd_error(now.own) ? strdup(herd_error(now.own)) : NULL;
    herd_ctx_free(now.own);
    pthread_mutex_lock(&e->lock);
    if (e->failure)
        free(failure);
    else
        e->failure = failure;
    e->left--;
    pthread_cond_broadcast(&e->changed);
}

static void *serve(void *self) {
    herd_work_queue *e = self;
    pthread_mutex_lock(&e->lock);
    while (e->first || !e->stopping)
        if (e->first)
            do_first(e);
        else
            pthread_cond_wait(&e->changed, &e->lock);
    pthread_mutex_unlock(&e->lock);
    return NULL;
}

static void stop(void *self) {
    herd_work_queue *e = self;
    pthread_mutex_lock(&e->lock);
    e->stopping = true;
    pthread_cond_broadcast(&e->changed);
    pthread_mutex_unlock(&e->lock);
    if (e->apart)
        pthread_join(e->thread, NULL);
    free(e->failure);
}

herd_work_queue *herd_work_queue_new(herd_ctx *cx) {
    herd_work_queue *e = HERD_NEW(cx, herd_work_queue, 1);
    *e = (herd_work_queue){
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .end = &e->first};
    e->apart = pthread_create(&e->thread, NULL, serve, e) == 0;
    herd_defer(cx, stop, e);
    return e;
}

void herd_work_queue_add(herd_work_queue *e, herd_ctx *own, void (*run)(herd_ctx *own, void *arg),
                         void *arg) {
    work_item *added = HERD_NEW(own, work_item, 1);
    *added = (work_item){NULL, own, run, arg};
    pthread_mutex_lock(&e->lock);
    *e->end = added;
    e->end = &added->next;
    e->left++;
    if (!e->apart)
        do_first(e);
    pthread_cond_broadcast(&e->changed);
    pthread_mutex_unlock(&e->lock);
}

void herd_work_queue_wait(herd_work_queue *e, herd_ctx *cx, int left) {
    pthread_mutex_lock(&e->lock);
    while (e->left > left)
        pthread_cond_wait(&e->changed, &e->lock);
    if (e->failure)
        herd_fail(cx, "%s", e->failure);
    pthread_mutex_unlock(&e->lock);
}
