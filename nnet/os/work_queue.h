/* A thread that runs work items in order, so that its owner need not wait for them. Add items with
 * herd_work_queue_add, and collect their failures with herd_work_queue_wait. */
#ifndef HERD_OS_WORK_QUEUE_H
#define HERD_OS_WORK_QUEUE_H

#include "base/ctx.h"

typedef struct herd_work_queue herd_work_queue;

/* Freeing cx waits for the items that are left. */
herd_work_queue *herd_work_queue_new(herd_ctx *cx);
/* Hands over `own`, a context without a parent. The thread calls run(own, arg), unless that is
 * NULL, and then frees it. */
void herd_work_queue_add(herd_work_queue *queue, herd_ctx *own,
                         void (*run)(herd_ctx *own, void *arg), void *arg);
/* Waits until at most `left` items are unfinished. The first failure so far becomes cx's. */
void herd_work_queue_wait(herd_work_queue *queue, herd_ctx *cx, int left);

#endif
