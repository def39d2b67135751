/* Which ops of a list must wait for which: those that touch the same memory, if either writes. */
#ifndef HERD_OPS_ORDER_H
#define HERD_OPS_ORDER_H

#include "base/ctx.h"
#include "ops/ops.h"

typedef struct {
    const herd_op *ops;
    int count;
    herd_ints *waits_for; /* For each op, the fewest earlier ops that imply all the rest. */
    uint64_t *ancestors;  /* A row of bits for each op; NULL if each op just follows the last. */
    int words;            /* In a row. */
} herd_order;

/* False only if the views, with their padding, are sure to share no byte. */
bool herd_views_overlap(herd_view a, herd_view b);

herd_order herd_order_ops(herd_ctx *cx, const herd_op *ops, int count);

/* Whether op `early` is sure to have finished when op `late` starts. */
static inline bool herd_precedes(const herd_order *order, int early, int late) {
    if (!order->ancestors)
        return early < late;
    return order->ancestors[(size_t)late * order->words + early / 64] >> (early % 64) & 1;
}

#endif
