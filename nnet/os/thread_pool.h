/* A parallel for loop. The calling thread works beside the helper threads, so a loop is never much
 * slower than it would be without them. */
#ifndef HERD_OS_THREAD_POOL_H
#define HERD_OS_THREAD_POOL_H

#include "base/ctx.h"

typedef struct herd_thread_pool herd_thread_pool;

/* The number of processors that this process may use. */
int herd_cpu_count(void);

/* Freeing cx stops the helpers. If the system refuses some threads, the pool has fewer. */
herd_thread_pool *herd_thread_pool_new(herd_ctx *cx, int helpers);
/* Calls task(arg, i) for each i below count, in any order and on any thread, and waits for all. */
void herd_thread_pool_run(herd_thread_pool *pool, void (*task)(void *arg, int i), void *arg,
                          int count);

/* The same for long tasks, on up to so many threads, which end before it returns. */
void herd_parallel_for(int threads, void (*task)(void *arg, int i), void *arg, int count);

#endif
