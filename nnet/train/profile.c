#include "train/profile.h"

#include <stdlib.h>

#include "base/log.h"
#include "program/mix.h"

typedef struct {
    double flops, bytes; /* Both are per second. */
} speeds;

static double best_time(herd_dev *dev, herd_op_id id, void *args) {
    double best = INFINITY;
    for (int i = 0; i < 4; i++)
        best = fmin(best, dev->time(dev, &(herd_op){.id = id, .args = args}));
    return best;
}

static speeds measure_device(herd_ctx *cx, herd_dev *dev) {
    int side = dev->concurrent ? 4096 : 768;
    herd_view m[3];
    size_t size = (size_t)side * side * herd_type_size(herd_dev_type(dev));
    for (int i = 0; i < HERD_LEN(m); i++)
        m[i] = (herd_view){.v = herd_dev_alloc(cx, dev, size),
                           .rows = side,
                           .cols = side,
                           .stride = side,
                           .type = herd_dev_type(dev)};
    if (herd_error(cx))
        return (speeds){INFINITY, INFINITY};
    herd_gemm_op product = {.c = m[0], .a = m[1], .b = m[2], .b_transposed = true, .scale = 1};
    herd_gather_op copy = {m[0], herd_mix_of(m[1])};
    return (speeds){2.0 * side * side * side / best_time(dev, HERD_OP_gemm, &product),
                    2.0 * (double)size / best_time(dev, HERD_OP_gather, &copy)};
}

typedef struct {
    const char *name;
    double calls, seconds, floor;
} line;
typedef HERD_LIST(line) table;

static void add(herd_ctx *cx, table *t, const char *name, const herd_op_cost *cost, speeds device) {
    int i = 0;
    while (i < t->n && strcmp(t->v[i].name, name) != 0)
        i++;
    line *l = i < t->n ? &t->v[i] : HERD_PUSH(cx, *t);
    l->name = name;
    l->calls += cost->calls;
    l->seconds += cost->seconds;
    l->floor += fmax(cost->flops / device.flops, cost->bytes / device.bytes);
}

static int slowest_first(const void *a, const void *b) {
    double x = ((const line *)a)->seconds, y = ((const line *)b)->seconds;
    return (x < y) - (x > y);
}

static void log_table(const char *heading, table t) {
    if (t.n)
        qsort(t.v, t.n, sizeof *t.v, slowest_first);
    HERD_LOG("%-32s %10s %10s %10s", heading, "calls", "time/us", "floor/us");
    HERD_EACH (l, t)
        HERD_LOG("%-32s %10.1f %10.1f %10.1f", l->name, l->calls, l->seconds * 1e6, l->floor * 1e6);
}

void herd_log_profile(herd_ctx *parent, herd_dev *dev, herd_step_cost step) {
    herd_ctx *cx = herd_ctx_new(parent);
    speeds device = measure_device(cx, dev);
    table by_op = {0}, by_layer = {0}, by_shape = {0};
    herd_op_cost all = {0};
    HERD_EACH (cost, step.ops) {
        all.calls += cost->calls;
        all.flops += cost->flops;
        all.bytes += cost->bytes;
        add(cx, &by_op, herd_op_table[cost->op].name, cost, device);
        add(cx, &by_layer, cost->owner, cost, device);
        add(cx, &by_layer, "(all)", cost, device);
        if (cost->op == HERD_OP_gemm)
            add(cx, &by_shape, herd_format(cx, "%dx%dx%d", cost->rows, cost->cols, cost->depth),
                cost, device);
    }
    HERD_LOG("Profile of an average minibatch, with ops run one at a time on %s, which reaches "
             "%.3g TFLOP/s and %.3g GB/s:",
             dev->name, device.flops / 1e12, device.bytes / 1e9);
    HERD_LOG("It has %.0f ops%s, with %.4g MB of operands and %.4g GFLOP of matrix products.",
             all.calls, step.kernels > 0 ? herd_format(cx, " in %.0f kernels", step.kernels) : "",
             all.bytes / 1e6, all.flops / 1e9);
    log_table("op", by_op);
    log_table("layer", by_layer);
    log_table("product (rows x columns x depth)", by_shape);
    herd_ctx_free(cx);
}
