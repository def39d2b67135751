#include "program/lifetimes.h"

typedef struct {
    herd_program *p;
    int op;
    bool wanted;
} walk;

static void check_wanted(void *arg, herd_view *view, bool writes) {
    walk *w = arg;
    const herd_buffer *b = herd_program_buffer(w->p, view->v);
    w->wanted |= writes && (!b || b->place != HERD_SCRATCH || b->first_op >= 0);
}

/* The ops must be walked backwards. */
static void extend_life(void *arg, herd_view *view, bool writes) {
    (void)writes;
    walk *w = arg;
    herd_buffer *b = herd_program_buffer(w->p, view->v);
    if (b && b->first_op < 0)
        b->last_op = w->op;
    if (b)
        b->first_op = w->op;
}

static void forget_lifetimes(herd_program *p) {
    HERD_EACH (b, p->buffers)
        b->first_op = b->last_op = -1;
}

void herd_drop_unused_ops(herd_program *p) {
    int kept = p->ops.n;
    forget_lifetimes(p);
    for (int i = p->ops.n - 1; i >= 0; i--) {
        walk w = {p, i, false};
        herd_op_visit(&p->ops.v[i], check_wanted, &w);
        if (!w.wanted)
            continue;
        herd_op_visit(&p->ops.v[i], extend_life, &w);
        p->ops.v[--kept] = p->ops.v[i];
    }
    p->ops.n -= kept;
    if (kept)
        memmove(p->ops.v, p->ops.v + kept, p->ops.n * sizeof *p->ops.v);
}

size_t herd_live_peak(herd_program *p, int *at) {
    forget_lifetimes(p);
    for (int i = p->ops.n - 1; i >= 0; i--)
        herd_op_visit(&p->ops.v[i], extend_life, &(walk){p, i, false});
    int64_t *changes = HERD_NEW(p->cx, int64_t, p->ops.n + 1), live = 0, peak = 0;
    HERD_EACH (b, p->buffers)
        if (b->place == HERD_SCRATCH && b->first_op >= 0) {
            changes[b->first_op] += (int64_t)b->size;
            changes[b->last_op + 1] -= (int64_t)b->size;
        }
    for (int i = 0; i < p->ops.n; i++) {
        live += changes[i];
        if (at && (live > peak || !i))
            *at = i;
        peak = HERD_MAX(peak, live);
    }
    herd_release(changes);
    return (size_t)peak;
}
