/* A few threads that help their owner through a loop. The owner works too, so a loop is never much
 * slower than it would be alone. */
#ifndef HERD_OS_THREAD_POOL_H
#define HERD_OS_THREAD_POOL_H

#include "base/ctx.h"

typedef struct herd_thread_pool herd_thread_pool;

/* The number of processors that this process may use. */
int herd_cpu_count(void);

/* Freeing cx stops the helpers. Those that the system refuses are done without. */
herd_thread_pool *herd_thread_pool_new(herd_ctx *cx, int helpers);
/* Calls task(arg, i) for each i below count, in any order and on any thread, and waits for all. */
void herd_thread_pool_run(herd_thread_pool *thread_pool, void (*task)(void *arg, int i), void *arg,
                          int count);

#endif
