/* A few threads that help their owner through a loop. The owner works too, so a loop is never much
 * slower than it would be alone. */
#ifndef HERD_OS_THREAD_POOL_H
#define HERD_OS_THREAD_POOL_H

#include "base/ctx.h"

typedef struct herd_crew herd_crew;

/* The number of processors that this process may use. */
int herd_cpu_count(void);

/* Freeing cx stops the helpers. Those that the system refuses are done without. */
herd_crew *herd_crew_new(herd_ctx *cx, int helpers);
/* Calls task(arg, i) for each i below count, in any order and on any thread, and waits for all. */
void herd_crew_run(herd_crew *crew, void (*task)(void *arg, int i), void *arg, int count);

#endif
