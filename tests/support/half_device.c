#include "tests/support/half_device.h"

#include "tests/support/half.h"

static void (*run_on_cpu)(herd_dev *dev, const herd_op *op);

typedef struct {
    herd_view half, copy;
} result;

typedef struct {
    herd_ctx *cx;
    HERD_LIST(result) results;
} conversion;

/* An op may read part of what it has just written, and must then find the same copy. */
static bool find_in_results(const conversion *c, herd_view *view) {
    HERD_EACH (each, c->results) {
        ptrdiff_t col = (uint16_t *)view->v - (uint16_t *)each->half.v;
        if (col >= 0 && col + view->cols <= each->half.cols && view->rows <= each->half.rows &&
            view->stride == each->half.stride) {
            *view = herd_cols(herd_rows(each->copy, 0, view->rows), (int)col, view->cols);
            return true;
        }
    }
    return false;
}

static void widen(void *arg, herd_view *view, bool writes) {
    conversion *c = arg;
    if (view->type != HERD_F16 || find_in_results(c, view))
        return;
    herd_view copy = {.v = HERD_NEW(c->cx, float, (size_t)view->rows * view->cols),
                      .rows = view->rows,
                      .cols = view->cols,
                      .stride = view->cols};
    float factor = view->loss_scale ? view->loss_scale->inverse : 1;
    for (int r = 0; r < copy.rows; r++)
        for (int col = 0; col < copy.cols; col++)
            herd_floats(copy, r)[col] =
                factor * herd_from_half(*(uint16_t *)herd_element(*view, r, col));
    if (writes)
        *HERD_PUSH(c->cx, c->results) = (result){*view, copy};
    *view = copy;
}

/* cuBLAS does not raise the peak. */
static void store(result stored, bool raises_peak) {
    herd_loss_scale *s = stored.half.loss_scale;
    for (int r = 0; r < stored.copy.rows; r++)
        for (int col = 0; col < stored.copy.cols; col++) {
            float value = herd_floats(stored.copy, r)[col] * (s ? s->scale : 1);
            if (s && raises_peak && isfinite(value))
                s->peak = fmaxf(s->peak, fabsf(value));
            *(uint16_t *)herd_element(stored.half, r, col) = herd_to_half(value);
        }
}

static void run(herd_dev *dev, const herd_op *op) {
    conversion c = {.cx = herd_ctx_new(dev->cx)};
    herd_op wide = *op;
    wide.args = herd_memdup(c.cx, op->args, herd_op_table[op->id].size);
    herd_op_visit(&wide, widen, &c);
    run_on_cpu(dev, &wide);
    HERD_EACH (each, c.results)
        store(*each, op->id != HERD_OP_gemm);
    herd_ctx_free(c.cx);
}

herd_dev *herd_half_device_open(herd_ctx *cx) {
    herd_dev *dev = herd_cpu_open(cx);
    if (!dev)
        return NULL;
    run_on_cpu = dev->run;
    dev->run = run;
    dev->training_precision = HERD_PRECISION_FP16;
    return dev;
}
