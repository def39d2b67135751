#include "os/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

typedef struct {
    void (*task)(void *arg, int i);
    void *arg;
    int count;
    atomic_int next;
} loop;

struct herd_thread_pool {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    loop *open; /* The loop that helpers may still join. */
    long round; /* How many loops there have been. */
    bool stopping;
    atomic_int busy;
    int helpers;
    pthread_t *threads;
};

int herd_cpu_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

static void work(loop *l) {
    for (int i; (i = l->next++) < l->count;)
        l->task(l->arg, i);
}

static void *help(void *self) {
    herd_thread_pool *thread_pool = self;
    pthread_mutex_lock(&thread_pool->lock);
    for (long joined = 0; !thread_pool->stopping;) {
        loop *l = thread_pool->open;
        if (!l || joined == thread_pool->round) {
            pthread_cond_wait(&thread_pool->wake, &thread_pool->lock);
            continue;
        }
        joined = thread_pool->round;
        thread_pool->busy++;
        pthread_mutex_unlock(&thread_pool->lock);
        work(l);
        thread_pool->busy--;
        pthread_mutex_lock(&thread_pool->lock);
    }
    pthread_mutex_unlock(&thread_pool->lock);
    return NULL;
}

static void stop(void *self) {
    herd_thread_pool *thread_pool = self;
    pthread_mutex_lock(&thread_pool->lock);
    thread_pool->stopping = true;
    pthread_mutex_unlock(&thread_pool->lock);
    pthread_cond_broadcast(&thread_pool->wake);
    for (int i = 0; i < thread_pool->helpers; i++)
        pthread_join(thread_pool->threads[i], NULL);
}

herd_thread_pool *herd_thread_pool_new(herd_ctx *cx, int helpers) {
    herd_thread_pool *thread_pool = HERD_NEW(cx, herd_thread_pool, 1);
    *thread_pool =
        (herd_thread_pool){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    thread_pool->threads = HERD_NEW(cx, pthread_t, HERD_MAX(helpers, 0));
    while (thread_pool->helpers < helpers &&
           pthread_create(&thread_pool->threads[thread_pool->helpers], NULL, help, thread_pool) ==
               0)
        thread_pool->helpers++;
    herd_defer(cx, stop, thread_pool);
    return thread_pool;
}

static void offer(herd_thread_pool *thread_pool, loop *l) {
    pthread_mutex_lock(&thread_pool->lock);
    thread_pool->open = l;
    thread_pool->round++;
    pthread_mutex_unlock(&thread_pool->lock);
}

void herd_thread_pool_run(herd_thread_pool *thread_pool, void (*task)(void *arg, int i), void *arg,
                          int count) {
    loop l = {task, arg, count, 0};
    if (!thread_pool->helpers || count < 2) {
        work(&l);
        return;
    }
    offer(thread_pool, &l);
    pthread_cond_broadcast(&thread_pool->wake);
    work(&l);
    offer(thread_pool, NULL);
    while (thread_pool->busy) /* At most one task away, which is less than a sleep would take. */
        sched_yield();
}
