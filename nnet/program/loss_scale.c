#include "program/loss_scale.h"

/* Objectives are sums over frames, so the largest derivatives are near 1. FP16 ends at 65504, and
 * has its full precision down to 6e-5. */
#define FIRST_SCALE 256.0F
#define FIRST_TARGET 512.0F
#define LOWEST_TARGET 8.0F

static void upload(herd_dev *dev, herd_loss_scale *state, float scale, float target) {
    herd_loss_scale value = herd_loss_scale_of(scale, target);
    dev->copy(dev, state, &value, sizeof value);
}

void herd_loss_scale_reset(herd_dev *dev, herd_loss_scale *state) {
    upload(dev, state, FIRST_SCALE, FIRST_TARGET);
}

void herd_loss_scale_back_off(herd_dev *dev, herd_loss_scale *state) {
    herd_loss_scale now = {0};
    dev->copy(dev, &now, state, sizeof now);
    upload(dev, state, now.scale / 16, fmaxf(now.target / 4, LOWEST_TARGET));
}

void herd_mark_derivative(herd_program *p, herd_view view) {
    herd_buffer *b = herd_program_buffer(p, view.v);
    if (b)
        b->derivative = true;
}

typedef struct {
    herd_program *p;
    bool reads_derivative;
} walk;

static void check_input(void *arg, herd_view *view, bool writes) {
    walk *w = arg;
    const herd_buffer *b = herd_program_buffer(w->p, view->v);
    w->reads_derivative |= !writes && b && b->derivative;
}

static void mark_output(void *arg, herd_view *view, bool writes) {
    if (writes)
        herd_mark_derivative(arg, *view);
}

static void give_scale(void *arg, herd_view *view, bool writes) {
    (void)writes;
    const herd_program *p = arg;
    const herd_buffer *b = herd_program_buffer(p, view->v);
    if (b && b->derivative && view->type == HERD_F16)
        view->loss_scale = p->loss_scale;
}

void herd_scale_derivatives(herd_program *p) {
    HERD_EACH (op, p->ops) {
        walk w = {p, false};
        herd_op_visit(op, check_input, &w);
        if (w.reads_derivative)
            herd_op_visit(op, mark_output, p);
    }
    HERD_EACH (op, p->ops)
        herd_op_visit(op, give_scale, p);
}

void herd_save_for_overflow(herd_program *p, herd_saved_buffers *saved, herd_view flat) {
    if (!flat.v)
        return;
    /* The op moves doubles, and does not mind what their bits mean. */
    flat.cols = flat.stride = flat.cols * herd_type_size(flat.type) / (int)sizeof(double);
    flat.type = HERD_F64;
    herd_view copy = herd_buffer_new(p, HERD_SCRATCH, HERD_F64, flat.rows, flat.cols);
    p->owner = "update";
    HERD_EMIT(p, copy_stats, .to = copy, .from = flat);
    *HERD_PUSH(p->cx, *saved) = (herd_copy_stats_op){.to = flat, .from = copy};
}

void herd_emit_overflow_check(herd_program *p, herd_view norm, herd_saved_buffers saved) {
    enum { FLOATS = sizeof(herd_loss_scale) / sizeof(float) };
    p->owner = "update";
    HERD_EACH (each, saved)
        HERD_EMIT(p, copy_stats, .to = each->to, .from = each->from, .unless_finite = norm);
    HERD_EMIT(p, adjust_loss_scale, .norm = norm,
              .state = {.v = p->loss_scale, .rows = 1, .cols = FLOATS, .stride = FLOATS});
}
