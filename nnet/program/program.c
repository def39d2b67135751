#include "program/program.h"

#include "program/fuse.h"
#include "program/lifetimes.h"
#include "program/loss_scale.h"
#include "program/placement.h"

/* Stand-in addresses lie far outside real memory, and have the buffer's number in their high bits.
 * Nothing follows them, so they need no mapping. */
#define STAND_IN ((uintptr_t)1 << 62)
enum { BUFFER_BITS = 38, MOST_BUFFERS = 1 << 23, ALIGNMENT = 256 };

herd_program *herd_program_new(herd_ctx *cx, herd_dev *dev) {
    herd_program *p = HERD_NEW(cx, herd_program, 1);
    *p = (herd_program){.cx = cx,
                        .dev = dev,
                        .owner = "",
                        .room = SIZE_MAX,
                        .spare_room = dev->concurrent ? SIZE_MAX : 0};
    p->control = herd_buffer_new(p, HERD_INBOX, HERD_I32, 1, sizeof(herd_control) / sizeof(int));
    return p;
}

void herd_emit(herd_program *p, herd_op_id id, const void *args) {
    *HERD_PUSH(p->cx, p->ops) = (herd_op){.id = id,
                                          .args = herd_memdup(p->cx, args, herd_op_table[id].size),
                                          .when = p->when,
                                          .owner = p->owner};
}

static herd_view add_buffer(herd_program *p, herd_place place, herd_view view) {
    size_t size = (size_t)view.rows * view.stride * herd_type_size(view.type);
    if (view.rows < 0 || view.cols < 0 || size >> BUFFER_BITS || p->buffers.n >= MOST_BUFFERS)
        herd_fail(p->cx, "the minibatch is too large: it needs a matrix of %d by %d", view.rows,
                  view.cols);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    view.v = (void *)(STAND_IN + ((uintptr_t)p->buffers.n << BUFFER_BITS));
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    *HERD_PUSH(p->cx, p->buffers) =
        (herd_buffer){.view = view, .place = place, .size = size, .first_op = -1};
    return view;
}

herd_view herd_buffer_new(herd_program *p, herd_place place, herd_type type, int rows, int cols) {
    return add_buffer(p, place,
                      (herd_view){.rows = rows, .cols = cols, .stride = cols, .type = type});
}

herd_view herd_buffer_like(herd_program *p, herd_buffer other) {
    return add_buffer(p, other.place, other.view);
}

herd_view herd_scratch_of(herd_program *p, herd_type type, int rows, int cols) {
    int stride = herd_round_up(cols, HERD_PAD);
    return add_buffer(
        p, HERD_SCRATCH,
        (herd_view){
            .rows = rows, .cols = cols, .stride = stride, .type = type, .pad_cols = stride - cols});
}

herd_view herd_scratch(herd_program *p, int rows, int cols) {
    return herd_scratch_of(p, herd_dev_type(p->dev), rows, cols);
}

herd_view herd_int_constants(herd_program *p, const int *values, int count) {
    HERD_EACH (number, p->tables) {
        const herd_buffer *old = &p->buffers.v[*number];
        if (old->view.cols == count && !memcmp(old->constant, values, count * sizeof *values))
            return old->view;
    }
    *HERD_PUSH(p->cx, p->tables) = p->buffers.n;
    herd_view table = herd_buffer_new(p, HERD_INBOX, HERD_I32, 1, count);
    p->buffers.v[p->buffers.n - 1].constant = herd_memdup(p->cx, values, count * sizeof *values);
    return table;
}

herd_rng_key herd_program_rng_key(const herd_program *p, uint32_t salt) {
    return (herd_rng_key){p->control, salt};
}

herd_buffer *herd_program_buffer(const herd_program *p, const void *address) {
    uintptr_t number = ((uintptr_t)address - STAND_IN) >> BUFFER_BITS;
    return number < (uintptr_t)p->buffers.n ? &p->buffers.v[number] : NULL;
}

void *herd_program_host(const herd_program *p, const void *box, herd_view view) {
    const herd_buffer *b = herd_program_buffer(p, view.v);
    size_t start = b->place == HERD_OUTBOX ? p->inbox_size : 0;
    return (char *)box + (b->offset - start) + ((char *)view.v - (char *)b->view.v);
}

static bool same_buffer(const herd_buffer *a, const herd_buffer *b) {
    return a->place == b->place && a->view.type == b->view.type &&
           herd_same_view(a->view, b->view) && !a->constant == !b->constant &&
           (!a->constant || !memcmp(a->constant, b->constant, a->view.cols * sizeof(int)));
}

static bool same_op(const herd_op *a, const herd_op *b) {
    return a->id == b->id && a->when == b->when &&
           !memcmp(a->args, b->args, herd_op_table[a->id].size);
}

bool herd_same_program(const herd_program *a, const herd_program *b) {
    bool same = a->buffers.n == b->buffers.n && a->ops.n == b->ops.n;
    for (int i = 0; same && i < a->buffers.n; i++)
        same = same_buffer(&a->buffers.v[i], &b->buffers.v[i]);
    for (int i = 0; same && i < a->ops.n; i++)
        same = same_op(&a->ops.v[i], &b->ops.v[i]);
    return same;
}

static size_t place_box(herd_program *p, herd_place place) {
    size_t start = p->arena_size;
    HERD_EACH (b, p->buffers)
        if (b->place == place) {
            b->offset = p->arena_size;
            p->arena_size += b->size;
        }
    return p->arena_size - start;
}

void herd_program_finish(herd_program *p, bool fuse) {
    if (herd_error(p->cx))
        return;
    if (p->loss_scale)
        herd_scale_derivatives(p);
    if (fuse)
        herd_fuse(p);
    herd_drop_unused_ops(p);
    p->inbox_size = place_box(p, HERD_INBOX);
    p->outbox_size = place_box(p, HERD_OUTBOX);
    herd_place_scratch(p);
}
