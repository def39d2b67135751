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
    bool threaded, stopping;
    char *failure;
};

/* The caller holds the lock, which is released while the item runs. */
static void run_first(herd_work_queue *queue) {
    work_item now = *queue->first;
    queue->first = now.next;
    if (!queue->first)
        queue->end = &queue->first;
    pthread_mutex_unlock(&queue->lock);
    if (now.run)
        now.run(now.own, now.arg);
    char *failure = now.run && herd_error(now.own) ? strdup(herd_error(now.own)) : NULL;
    herd_ctx_free(now.own);
    pthread_mutex_lock(&queue->lock);
    if (queue->failure)
        free(failure);
    else
        queue->failure = failure;
    queue->left--;
    pthread_cond_broadcast(&queue->changed);
}

static void *serve(void *self) {
    herd_work_queue *queue = self;
    pthread_mutex_lock(&queue->lock);
    while (queue->first || !queue->stopping)
        if (queue->first)
            run_first(queue);
        else
            pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static void stop(void *self) {
    herd_work_queue *queue = self;
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    if (queue->threaded)
        pthread_join(queue->thread, NULL);
    free(queue->failure);
}

herd_work_queue *herd_work_queue_new(herd_ctx *cx) {
    herd_work_queue *queue = HERD_NEW(cx, herd_work_queue, 1);
    *queue = (herd_work_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER,
                               .end = &queue->first};
    queue->threaded = pthread_create(&queue->thread, NULL, serve, queue) == 0;
    herd_defer(cx, stop, queue);
    return queue;
}

void herd_work_queue_add(herd_work_queue *queue, herd_ctx *own,
                         void (*run)(herd_ctx *own, void *arg), void *arg) {
    work_item *added = HERD_NEW(own, work_item, 1);
    *added = (work_item){.own = own, .run = run, .arg = arg};
    pthread_mutex_lock(&queue->lock);
    *queue->end = added;
    queue->end = &added->next;
    queue->left++;
    if (!queue->threaded)
        run_first(queue);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void herd_work_queue_wait(herd_work_queue *queue, herd_ctx *cx, int left) {
    pthread_mutex_lock(&queue->lock);
    while (queue->left > left)
        pthread_cond_wait(&queue->changed, &queue->lock);
    if (queue->failure)
        herd_fail(cx, "%s", queue->failure);
    pthread_mutex_unlock(&queue->lock);
}
