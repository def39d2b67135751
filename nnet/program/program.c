#include "program/program.h"

#include <stdlib.h>

#include "program/fuse.h"

/* Stand-in addresses lie far outside real memory, and have the buffer's number in their high bits.
 * Nothing follows them, so they need no mapping. */
#define STAND_IN ((uintptr_t)1 << 62)
enum { BUFFER_BITS = 38, MOST_BUFFERS = 1 << 23, ALIGNMENT = 256 };

/* Sharing scratch memory makes ops wait for each other, so a device that overlaps them shares only
 * when a step would take more than this, or half of what is free. */
#define ROOMY_ARENA ((size_t)3000 << 20)

herd_program *herd_program_new(herd_ctx *cx, herd_dev *dev) {
    herd_program *p = HERD_NEW(cx, herd_program, 1);
    *p = (herd_program){.cx = cx, .dev = dev, .owner = ""};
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

static void extend_life(void *arg, herd_view *view, bool writes) {
    (void)writes;
    walk *w = arg;
    herd_buffer *b = herd_program_buffer(w->p, view->v);
    if (b && b->first_op < 0)
        b->last_op = w->op;
    if (b)
        b->first_op = w->op;
}

/* Walks backwards, finding each buffer's lifetime and dropping ops that write only unused ones. */
static void find_lifetimes(herd_program *p) {
    int kept = p->ops.n;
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

static size_t place_box(herd_program *p, herd_place place) {
    size_t start = p->arena_size;
    HERD_EACH (b, p->buffers)
        if (b->place == place) {
            b->offset = p->arena_size;
            p->arena_size += b->size;
        }
    return p->arena_size - start;
}

static int by_first_use(const void *a, const void *b) {
    const herd_buffer *x = *(herd_buffer *const *)a, *y = *(herd_buffer *const *)b;
    return x->first_op != y->first_op ? x->first_op - y->first_op : (x > y) - (x < y);
}

/* Padding stays zero only if it stays in the same place, so a padded buffer shares memory only with
 * one of the same width and type. */
static bool can_follow(const herd_buffer *old, const herd_buffer *b) {
    herd_view x = old->view, y = b->view;
    bool alike =
        x.pad_cols == y.pad_cols && (!x.pad_cols || (x.cols == y.cols && x.type == y.type));
    return alike && old->last_op < b->first_op && b->size <= old->size;
}

static void place_scratch(herd_program *p) {
    HERD_LIST(herd_buffer *) used = {0};
    HERD_LIST(herd_buffer) blocks = {0};
    size_t apart = 0;
    HERD_EACH (b, p->buffers)
        if (b->place == HERD_SCRATCH && b->first_op >= 0) {
            *HERD_PUSH(p->cx, used) = b;
            apart += b->size;
        }
    bool share = !p->dev->concurrent || apart > HERD_MIN(ROOMY_ARENA, p->dev->room(p->dev) / 2);
    if (used.n)
        qsort(used.v, used.n, sizeof(herd_buffer *), by_first_use);
    HERD_EACH (each, used) {
        herd_buffer *b = *each, *block = NULL;
        for (int i = 0; share && i < blocks.n; i++)
            if (can_follow(&blocks.v[i], b) && (!block || blocks.v[i].size < block->size))
                block = &blocks.v[i];
        if (block && block->size / 4 <= b->size) {
            b->offset = block->offset;
            block->last_op = b->last_op;
        } else {
            b->offset = p->arena_size;
            p->arena_size += b->size;
            *HERD_PUSH(p->cx, blocks) = *b;
        }
        herd_view whole = b->view;
        whole.cols = whole.stride;
        if (whole.pad_cols)
            *HERD_PUSH(p->cx, p->padding) = herd_cols(whole, b->view.cols, whole.pad_cols);
    }
    HERD_EACH (padding, p->padding)
        padding->pad_cols = 0;
    herd_release(used.v);
    herd_release(blocks.v);
}

void herd_program_finish(herd_program *p, bool fuse) {
    if (herd_error(p->cx))
        return;
    if (fuse)
        herd_fuse(p);
    find_lifetimes(p);
    p->inbox_size = place_box(p, HERD_INBOX);
    p->outbox_size = place_box(p, HERD_OUTBOX);
    place_scratch(p);
}
