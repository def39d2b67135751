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

static void *helper_thread(void *self) {
    herd_thread_pool *pool = self;
    pthread_mutex_lock(&pool->lock);
    for (long joined = 0; !pool->stopping;) {
        loop *l = pool->open;
        if (!l || joined == pool->round) {
            pthread_cond_wait(&pool->wake, &pool->lock);
            continue;
        }
        joined = pool->round;
        pool->busy++;
        pthread_mutex_unlock(&pool->lock);
        work(l);
        pool->busy--;
        pthread_mutex_lock(&pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void stop(void *self) {
    herd_thread_pool *pool = self;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    for (int i = 0; i < pool->helpers; i++)
        pthread_join(pool->threads[i], NULL);
}

herd_thread_pool *herd_thread_pool_new(herd_ctx *cx, int helpers) {
    herd_thread_pool *pool = HERD_NEW(cx, herd_thread_pool, 1);
    *pool = (herd_thread_pool){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    pool->threads = HERD_NEW(cx, pthread_t, HERD_MAX(helpers, 0));
    while (pool->helpers < helpers &&
           pthread_create(&pool->threads[pool->helpers], NULL, helper_thread, pool) == 0)
        pool->helpers++;
    herd_defer(cx, stop, pool);
    return pool;
}

static void set_open_loop(herd_thread_pool *pool, loop *l) {
    pthread_mutex_lock(&pool->lock);
    pool->open = l;
    pool->round++;
    pthread_mutex_unlock(&pool->lock);
}

void herd_thread_pool_run(herd_thread_pool *pool, void (*task)(void *arg, int i), void *arg,
                          int count) {
    loop l = {.task = task, .arg = arg, .count = count};
    if (!pool->helpers || count < 2) {
        work(&l);
        return;
    }
    set_open_loop(pool, &l);
    pthread_cond_broadcast(&pool->wake);
    work(&l);
    set_open_loop(pool, NULL);
    /* Each helper is in its last task, so spinning is quicker than sleeping. */
    while (pool->busy)
        sched_yield();
}

static void *work_thread(void *l) {
    work(l);
    return NULL;
}

void herd_parallel_for(int threads, void (*task)(void *arg, int i), void *arg, int count) {
    enum { MOST_HELPERS = 63 };
    loop l = {.task = task, .arg = arg, .count = count};
    pthread_t helpers[MOST_HELPERS];
    int started = 0, wanted = HERD_MIN(HERD_MIN(threads, count) - 1, MOST_HELPERS);
    while (started < wanted && pthread_create(&helpers[started], NULL, work_thread, &l) == 0)
        started++;
    work(&l);
    while (started)
        pthread_join(helpers[--started], NULL);
}
