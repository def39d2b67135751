#include "os/work_queue.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct errand {
    struct errand *next;
    herd_ctx *own;
    void (*run)(herd_ctx *own, void *arg);
    void *arg;
} errand;

struct herd_errands {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    errand *first, **end;
    int left;
    bool apart, stopping;
    char *failure;
};

/* Called with the lock, which it lets go of meanwhile. */
static void do_first(herd_errands *e) {
    errand now = *e->first;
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
    herd_errands *e = self;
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
    herd_errands *e = self;
    pthread_mutex_lock(&e->lock);
    e->stopping = true;
    pthread_cond_broadcast(&e->changed);
    pthread_mutex_unlock(&e->lock);
    if (e->apart)
        pthread_join(e->thread, NULL);
    free(e->failure);
}

herd_errands *herd_errands_new(herd_ctx *cx) {
    herd_errands *e = HERD_NEW(cx, herd_errands, 1);
    *e = (herd_errands){
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .end = &e->first};
    e->apart = pthread_create(&e->thread, NULL, serve, e) == 0;
    herd_defer(cx, stop, e);
    return e;
}

void herd_errands_add(herd_errands *e, herd_ctx *own, void (*run)(herd_ctx *own, void *arg),
                      void *arg) {
    errand *added = HERD_NEW(own, errand, 1);
    *added = (errand){NULL, own, run, arg};
    pthread_mutex_lock(&e->lock);
    *e->end = added;
    e->end = &added->next;
    e->left++;
    if (!e->apart)
        do_first(e);
    pthread_cond_broadcast(&e->changed);
    pthread_mutex_unlock(&e->lock);
}

void herd_errands_wait(herd_errands *e, herd_ctx *cx, int left) {
    pthread_mutex_lock(&e->lock);
    while (e->left > left)
        pthread_cond_wait(&e->changed, &e->lock);
    if (e->failure)
        herd_fail(cx, "%s", e->failure);
    pthread_mutex_unlock(&e->lock);
}
