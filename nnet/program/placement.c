#include "program/placement.h"

#include <stdlib.h>

#include "program/lifetimes.h"
#include "program/mix.h"
#include "program/recompute.h"

/* A step may take this much for the sake of overlap, or half as much again as its live peak. */
#define ROOMY_ARENA ((size_t)3000 << 20)

/* A way to pack. Memory is reused only `delay` unconditional ops after its last use. The smallest
 * buffers share none, until they add up to `unshared` times the live peak. */
typedef struct {
    int delay;
    double unshared;
} packing;

static const packing loose[] = {{0, INFINITY}, {96, 0.15}, {24, 0.05}}, closest = {0, 0.01};

typedef struct {
    herd_buffer *buffer;
    int first, last; /* The ops during which no other buffer may have its memory. */
    bool shares;
} item;

typedef HERD_LIST(item) items;
typedef HERD_LIST(const item *) item_set;

/* Placed items are indexed by the stretches of this many ops in which they are live. */
enum { STRETCH = 128 };

static int by_size(const void *left, const void *right) {
    const herd_buffer *a = ((const item *)left)->buffer, *b = ((const item *)right)->buffer;
    return a->size != b->size ? (a->size < b->size) - (a->size > b->size) : (a > b) - (a < b);
}

static int by_offset(const void *left, const void *right) {
    size_t a = (*(const item *const *)left)->buffer->offset;
    size_t b = (*(const item *const *)right)->buffer->offset;
    return (a > b) - (a < b);
}

static int delayed(const herd_program *p, int op, int delay) {
    while (delay > 0 && op + 1 < p->ops.n)
        delay -= !p->ops.v[++op].when;
    return op;
}

/* The buffers in use, largest first. */
static items list_items(herd_ctx *cx, const herd_program *p, packing how) {
    items all = {0};
    HERD_EACH (b, p->buffers)
        if (b->place == HERD_SCRATCH && b->first_op >= 0)
            *HERD_PUSH(cx, all) = (item){b, b->first_op, delayed(p, b->last_op, how.delay), false};
    if (all.n)
        qsort(all.v, all.n, sizeof *all.v, by_size);
    double small = 0;
    for (int i = all.n - 1; i >= 0; i--) {
        small += (double)all.v[i].buffer->size;
        all.v[i].shares = small > how.unshared * (double)p->live_peak;
    }
    return all;
}

/* The lowest offset from `start` on at which the item meets none of its placed neighbours. */
static size_t find_gap(const item *it, item_set neighbours, size_t start) {
    if (neighbours.n)
        qsort(neighbours.v, neighbours.n, sizeof(const item *), by_offset);
    HERD_EACH (other, neighbours) {
        const herd_buffer *b = (*other)->buffer;
        if (b->offset >= start + it->buffer->size)
            break;
        start = HERD_MAX(start, b->offset + b->size);
    }
    return start;
}

/* Sets the offsets, and returns the end of the arena. */
static size_t pack(herd_ctx *parent, const herd_program *p, items all) {
    herd_ctx *cx = herd_ctx_new(parent);
    item_set *placed = HERD_NEW(cx, item_set, p->ops.n / STRETCH + 1), neighbours = {0};
    size_t end = p->arena_size;
    HERD_EACH (it, all) {
        neighbours.n = 0;
        for (int s = it->first / STRETCH; it->shares && s <= it->last / STRETCH; s++) {
            HERD_EACH (each, placed[s]) {
                int from = HERD_MAX((*each)->first, it->first);
                if (from <= HERD_MIN((*each)->last, it->last) && from / STRETCH == s)
                    *HERD_PUSH(cx, neighbours) = *each;
            }
            *HERD_PUSH(cx, placed[s]) = it;
        }
        it->buffer->offset = it->shares ? find_gap(it, neighbours, p->arena_size) : end;
        end = HERD_MAX(end, it->buffer->offset + it->buffer->size);
    }
    herd_ctx_free(cx);
    return end;
}

static herd_view padding_of(herd_view view) {
    int cols = view.cols, pad_cols = view.pad_cols;
    view.cols = view.stride;
    view.pad_cols = 0;
    return herd_cols(view, cols, pad_cols);
}

/* Padding must be zero. That of a buffer with memory of its own stays so from step to step. Any
 * other is cleared by a new op, just before the buffer's first. */
static void clear_padding(herd_ctx *cx, herd_program *p, items all) {
    item_set *starting = HERD_NEW(cx, item_set, p->ops.n);
    HERD_EACH (it, all) {
        if (it->buffer->view.pad_cols && it->shares)
            *HERD_PUSH(cx, starting[it->first]) = it;
        else if (it->buffer->view.pad_cols)
            *HERD_PUSH(p->cx, p->padding) = padding_of(it->buffer->view);
    }
    int count = p->ops.n;
    const herd_op *ops = count ? herd_memdup(cx, p->ops.v, count * sizeof *ops) : NULL;
    p->ops.n = 0;
    p->when = NULL;
    for (int i = 0; i < count; i++) {
        p->owner = ops[i].owner;
        HERD_EACH (it, starting[i]) {
            herd_view padding = padding_of((*it)->buffer->view);
            HERD_EMIT(p, gather, .y = padding, .x = herd_mix_zero(padding.rows, padding.cols));
        }
        *HERD_PUSH(p->cx, p->ops) = ops[i];
    }
}

void herd_place_scratch(herd_program *p) {
    herd_ctx *cx = herd_ctx_new(p->cx);
    p->live_peak = herd_live_peak(p, NULL);
    size_t end = 0, spare = HERD_MIN(p->spare_room, HERD_MAX(ROOMY_ARENA, p->live_peak * 3 / 2));
    items all = {0};
    bool placed = false;
    for (int i = 0; i < HERD_LEN(loose) && p->live_peak < spare && !placed; i++) {
        end = pack(cx, p, all = list_items(cx, p, loose[i]));
        placed = end <= spare;
    }
    while (!placed) {
        end = pack(cx, p, all = list_items(cx, p, closest));
        size_t excess = end - HERD_MIN(end, p->room);
        placed = !excess || !herd_recompute(p, p->live_peak - HERD_MIN(p->live_peak, excess));
    }
    clear_padding(cx, p, all);
    p->arena_size = end;
    herd_ctx_free(cx);
}
