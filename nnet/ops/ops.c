#include "ops/ops.h"

const herd_op_info herd_op_table[HERD_OP_COUNT] = {
#define OP(name, operands) {#name, sizeof(herd_##name##_op)},
#include "ops/ops.def"
#undef OP
};

typedef struct {
    herd_visitor *visit;
    void *arg;
    herd_loss_scale *loss_scale; /* That of any operand so far. */
} walk;

static void visit_view(herd_view *view, bool writes, walk *w) {
    if (view->v)
        w->visit(w->arg, view, writes);
    if (view->loss_scale)
        w->loss_scale = view->loss_scale;
}

static void visit_mix(herd_mix *mix, bool writes, walk *w) {
    for (herd_term *term = mix->terms; term < mix->terms + mix->count; term++) {
        herd_view map = {.v = (void *)term->map, .rows = 1, .cols = 1, .type = HERD_I32};
        visit_view(&term->src, writes, w);
        visit_view(&map, writes, w);
        term->map = map.v;
    }
}

#define VISIT(field, writes) \
    _Generic(&args->field, herd_view * \
             : visit_view, herd_mix * \
             : visit_mix)(&args->field, writes, &w);
#define READS(field) VISIT(field, false)
#define WRITES(field) VISIT(field, true)

void herd_op_visit(const herd_op *op, herd_visitor *visit, void *arg) {
    walk w = {visit, arg, NULL};
    switch (op->id) {
#define OP(name, operands) \
    case HERD_OP_##name: { \
        herd_##name##_op *args = op->args; \
        operands break; \
    }
#include "ops/ops.def"
#undef OP
    case HERD_OP_COUNT:
        break;
    }
    visit_view(&(herd_view){.v = w.loss_scale, .rows = 1, .cols = 1}, false, &w);
}
