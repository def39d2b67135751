/* Launches ops of one kind together. Some ops are so small that one fills a hundredth
 * of the card, and a step has one for each component. */
#include <nvtx3/nvToolsExt.h>

#include "ops/cuda/gpu.h"

static const struct {
    herd_batch_launcher *launch;
    int most;
    bool scattered;        /* Its ops lie all over a step, and are worth bringing together. */
    herd_batch_test *test; /* Optional. */
} kinds[HERD_OP_COUNT] = {
#define NEIGHBOURS(name) \
    [HERD_OP_##name] = {.launch = herd_cuda_##name##_batch, .most = HERD_LARGEST_BATCH}
#define SCATTERED(name, is_small) \
    [HERD_OP_##name] = {.launch = herd_cuda_##name##_batch, \
                        .most = HERD_SMALL_BATCH, \
                        .scattered = true, \
                        .test = is_small}
    NEIGHBOURS(exact_gemm),
    NEIGHBOURS(ng_solve),
    NEIGHBOURS(ng_reorthogonalize),
    NEIGHBOURS(orthonormal),
    SCATTERED(ng_shrink, herd_cuda_ng_shrink_is_small),
    SCATTERED(value_stats, herd_cuda_value_stats_is_small),
    SCATTERED(square_stats, herd_cuda_square_stats_is_small),
    SCATTERED(self_repair_mask, NULL),
    SCATTERED(draw_mask, NULL),
    SCATTERED(l2_and_norm, NULL),
};

static bool can_join(const herd_gpu *gpu, const herd_op *op) {
    return kinds[op->id].launch && (!kinds[op->id].test || kinds[op->id].test(gpu, op->args));
}

/* An order that is being built from another. */
typedef struct {
    herd_ctx *cx;
    const herd_order *old;
    herd_order new;
    herd_op *ops;
    int *places; /* Of the old ops in the new order, or -1. */
} regrouping;

static bool is_ready(const regrouping *r, int op) {
    HERD_EACH (early, r->old->waits_for[op])
        if (r->places[*early] < 0)
            return false;
    return r->places[op] < 0;
}

static void append(regrouping *r, int op) {
    int place = r->places[op] = r->new.count++, words = r->new.words;
    uint64_t *row = r->new.ancestors + (size_t)place *words;
    r->ops[place] = r->old->ops[op];
    HERD_EACH (old, r->old->waits_for[op]) {
        int early = *HERD_PUSH(r->cx, r->new.waits_for[place]) = r->places[*old];
        row[early / 64] |= (uint64_t)1 << (early % 64);
        for (int w = 0; w <= early / 64; w++)
            row[w] |= r->new.ancestors[(size_t)early * words + w];
    }
}

/* Scattered ops are held back until nothing else is ready. Then the first goes, with all the ready
 * ones of its kind. */
herd_order herd_cuda_regroup(herd_ctx *cx, const herd_gpu *gpu, const herd_order *order) {
    int count = order->count;
    if (!order->ancestors)
        return *order;
    regrouping r = {.cx = cx,
                    .old = order,
                    .ops = HERD_NEW(cx, herd_op, count),
                    .places = HERD_NEW(cx, int, count)};
    r.new = (herd_order){.ops = r.ops,
                         .waits_for = HERD_NEW(cx, herd_ints, count),
                         .ancestors = HERD_NEW(cx, uint64_t, (size_t)count * order->words),
                         .words = order->words};
    for (int op = 0; op < count; op++)
        r.places[op] = -1;
    for (herd_ints held = {0}; r.new.count < count; held.n = 0) {
        for (int op = 0; op < count; op++) {
            if (!is_ready(&r, op))
                continue;
            if (kinds[order->ops[op].id].scattered && can_join(gpu, &order->ops[op]))
                *HERD_PUSH(cx, held) = op;
            else
                append(&r, op);
        }
        HERD_EACH (op, held)
            if (order->ops[*op].id == order->ops[held.v[0]].id)
                append(&r, *op);
    }
    return r.new;
}

int herd_cuda_batch_length(const herd_gpu *gpu, const herd_order *order, int first) {
    const herd_op *ops = order->ops + first;
    int count = 1, most = can_join(gpu, ops) ? kinds[ops->id].most : 1;
    for (; count < HERD_MIN(most, order->count - first); count++) {
        if (ops[count].id != ops->id || !can_join(gpu, &ops[count]))
            break;
        for (int member = first; member < first + count; member++)
            if (herd_precedes(order, member, first + count))
                return count;
    }
    return count;
}

void herd_cuda_run_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    if (count == 1) {
        gpu->dev.run(&gpu->dev, ops);
        return;
    }
    gpu->serial++;
    nvtxRangePushA("several components");
    kinds[ops->id].launch(gpu, ops, count);
    nvtxRangePop();
    herd_cuda_check(gpu, cudaGetLastError(), "launching a batch of ops");
    gpu->serial += count - 1;
}

void herd_cuda_run_in_batches(herd_dev *dev, const herd_order *order) {
    herd_gpu *gpu = (herd_gpu *)dev;
    herd_ctx *cx = herd_ctx_new(dev->cx);
    const herd_order regrouped = herd_cuda_regroup(cx, gpu, order);
    for (int op = 0, count; op < regrouped.count && herd_cuda_enter(gpu); op += count) {
        count = herd_cuda_batch_length(gpu, &regrouped, op);
        herd_cuda_run_batch(gpu, &regrouped.ops[op], count);
    }
    herd_ctx_free(cx);
}

void herd_cuda_alone(herd_gpu *gpu, herd_batch_launcher *launcher, const void *args) {
    launcher(gpu, &(herd_op){.args = (void *)args}, 1);
}
