#include "ops/order.h"

#include <stdlib.h>

/* Beyond this the table of ancestors would take more than 128 MB. */
enum { MOST_OPS_TO_OVERLAP = 32768 };

typedef struct {
    uintptr_t start, end, width, stride; /* In bytes. */
    int op;
    bool writes;
} access;

typedef struct {
    herd_ctx *cx;
    HERD_LIST(access) accesses;
    int op;
} access_list;

static access access_to(herd_view view, int op, bool writes) {
    uintptr_t size = herd_type_size(view.type), start = (uintptr_t)view.v;
    uintptr_t width = (view.cols + view.pad_cols) * size, stride = view.stride * size;
    uintptr_t length = view.rows > 0 ? (view.rows - 1) * stride + width : 0;
    return (access){.start = start,
                    .end = start + length,
                    .width = width,
                    .stride = stride,
                    .op = op,
                    .writes = writes};
}

static void note_access(void *arg, herd_view *view, bool writes) {
    access_list *s = arg;
    if (view->rows > 0)
        *HERD_PUSH(s->cx, s->accesses) = access_to(*view, s->op, writes);
}

static int by_start(const void *a, const void *b) {
    uintptr_t x = ((const access *)a)->start, y = ((const access *)b)->start;
    return (x > y) - (x < y);
}

/* Whether two accesses are to different columns of one buffer. Their spans overlap, and a's starts
 * first. */
static bool side_by_side(const access *a, const access *b) {
    if (a->stride != b->stride || a->stride == 0)
        return false;
    uintptr_t offset = (b->start - a->start) % a->stride;
    return offset >= a->width && offset + b->width <= a->stride;
}

bool herd_views_overlap(herd_view a, herd_view b) {
    access x = access_to(a, 0, false), y = access_to(b, 0, false);
    if (HERD_MAX(x.start, y.start) >= HERD_MIN(x.end, y.end))
        return false;
    return x.start <= y.start ? !side_by_side(&x, &y) : !side_by_side(&y, &x);
}

static void set_bit(uint64_t *row, int bit) {
    row[bit / 64] |= (uint64_t)1 << (bit % 64);
}

static void mark_conflicts(herd_ctx *cx, herd_order *order) {
    access_list s = {.cx = cx};
    for (s.op = 0; s.op < order->count; s.op++)
        herd_op_visit(&order->ops[s.op], note_access, &s);
    if (s.accesses.n)
        qsort(s.accesses.v, s.accesses.n, sizeof(access), by_start);
    HERD_EACH (a, s.accesses)
        for (access *b = a + 1; b < s.accesses.v + s.accesses.n && b->start < a->end; b++)
            if ((a->writes || b->writes) && a->op != b->op && !side_by_side(a, b))
                set_bit(order->ancestors + (size_t)HERD_MAX(a->op, b->op) * order->words,
                        HERD_MIN(a->op, b->op));
    herd_release(s.accesses.v);
}

/* Turns an op's row of conflicts into its row of ancestors, keeping the conflicts that add any. */
static void reduce(herd_ctx *cx, herd_order *order, int op, uint64_t *reached) {
    uint64_t *row = order->ancestors + (size_t)op * order->words;
    memset(reached, 0, order->words * sizeof *reached);
    for (int word = op / 64; word >= 0; word--)
        for (uint64_t left; (left = row[word] & ~reached[word]) != 0;) {
            int early = word * 64 + 63 - __builtin_clzll(left);
            *HERD_PUSH(cx, order->waits_for[op]) = early;
            set_bit(reached, early);
            for (int w = 0; w <= word; w++)
                reached[w] |= order->ancestors[(size_t)early * order->words + w];
        }
    memcpy(row, reached, order->words * sizeof *reached);
}

herd_order herd_order_ops(herd_ctx *cx, const herd_op *ops, int count) {
    herd_order order = {.ops = ops,
                        .count = count,
                        .waits_for = HERD_NEW(cx, herd_ints, count),
                        .words = count / 64 + 1};
    if (count > MOST_OPS_TO_OVERLAP) {
        for (int op = 1; op < count; op++)
            *HERD_PUSH(cx, order.waits_for[op]) = op - 1;
        return order;
    }
    order.ancestors = HERD_NEW(cx, uint64_t, (size_t)count * order.words);
    mark_conflicts(cx, &order);
    uint64_t *reached = HERD_NEW(cx, uint64_t, order.words);
    for (int op = 0; op < count; op++)
        reduce(cx, &order, op, reached);
    return order;
}
