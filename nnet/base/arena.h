/* An arena holds many small allocations that are freed together, and reuses its memory without
 * calling malloc. It belongs to no context, so it can pass from thread to thread. {0} is empty. */
#ifndef HERD_BASE_ARENA_H
#define HERD_BASE_ARENA_H

#include "base/ctx.h"

typedef struct {
    struct herd_arena_block *newest;
    char *at, *end;
    size_t used; /* Bytes handed out since the last clearing. */
} herd_arena;

/* An arena that is freed with cx. */
herd_arena *herd_arena_new(herd_ctx *cx);
/* Returns uninitialised bytes, aligned to 8, with at least 8 readable bytes after them. Fails cx
 * and returns NULL if there is not enough memory. */
void *herd_arena_alloc(herd_ctx *cx, herd_arena *arena, size_t count, size_t size);
void *herd_arena_copy(herd_ctx *cx, herd_arena *arena, const void *bytes, size_t size);
/* Invalidates every allocation, and keeps the memory for reuse. */
void herd_arena_clear(herd_arena *arena);
void herd_arena_free(herd_arena *arena);

/* Asks the processor to fetch the first few kilobytes of some memory into its cache. */
static inline void herd_prefetch(const void *bytes, size_t size) {
    for (size_t i = 0; i < HERD_MIN(size, 4096); i += 64)
        __builtin_prefetch((const char *)bytes + i, 0, 2);
}

/* Prefetches the start of the arena's newest block. */
void herd_arena_prefetch(const herd_arena *arena);

#define HERD_ARENA_NEW(cx, arena, type, count) \
    ((type *)herd_arena_alloc(cx, arena, count, sizeof(type)))

/* Appends an item to a HERD_LIST whose elements are in the arena; does nothing if cx fails here. */
#define HERD_ARENA_ADD(cx, arena, list, ...) \
    do { \
        if ((list).n == (list).capacity) \
            (list).v = herd_arena_grow(cx, arena, (list).v, &(list).capacity, sizeof *(list).v); \
        if ((list).n < (list).capacity) \
            (list).v[(list).n++] = (__VA_ARGS__); \
    } while (0)

/* HERD_ARENA_ADD's helper. */
void *herd_arena_grow(herd_ctx *cx, herd_arena *arena, void *items, int *capacity, size_t size);

#endif
