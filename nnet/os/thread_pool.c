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

struct herd_crew {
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
    herd_crew *crew = self;
    pthread_mutex_lock(&crew->lock);
    for (long joined = 0; !crew->stopping;) {
        loop *l = crew->open;
        if (!l || joined == crew->round) {
            pthread_cond_wait(&crew->wake, &crew->lock);
            continue;
        }
        joined = crew->round;
        crew->busy++;
        pthread_mutex_unlock(&crew->lock);
        work(l);
        crew->busy--;
        pthread_mutex_lock(&crew->lock);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

static void stop(void *self) {
    herd_crew *crew = self;
    pthread_mutex_lock(&crew->lock);
    crew->stopping = true;
    pthread_mutex_unlock(&crew->lock);
    pthread_cond_broadcast(&crew->wake);
    for (int i = 0; i < crew->helpers; i++)
        pthread_join(crew->threads[i], NULL);
}

herd_crew *herd_crew_new(herd_ctx *cx, int helpers) {
    herd_crew *crew = HERD_NEW(cx, herd_crew, 1);
    *crew = (herd_crew){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    crew->threads = HERD_NEW(cx, pthread_t, HERD_MAX(helpers, 0));
    while (crew->helpers < helpers &&
           pthread_create(&crew->threads[crew->helpers], NULL, help, crew) == 0)
        crew->helpers++;
    herd_defer(cx, stop, crew);
    return crew;
}

static void offer(herd_crew *crew, loop *l) {
    pthread_mutex_lock(&crew->lock);
    crew->open = l;
    crew->round++;
    pthread_mutex_unlock(&crew->lock);
}

void herd_crew_run(herd_crew *crew, void (*task)(void *arg, int i), void *arg, int count) {
    loop l = {task, arg, count, 0};
    if (!crew->helpers || count < 2) {
        work(&l);
        return;
    }
    offer(crew, &l);
    pthread_cond_broadcast(&crew->wake);
    work(&l);
    offer(crew, NULL);
    while (crew->busy) /* At most one task away, which is less than a sleep would take. */
        sched_yield();
}
