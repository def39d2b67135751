#include "base/arena.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 8, SPARE = 8, SMALLEST_BLOCK = 512, SMALLEST_LIST = 36 };

typedef struct herd_arena_block {
    struct herd_arena_block *older;
    char bytes[];
} block;

static void free_arena(void *arena) {
    herd_arena_free(arena);
}

herd_arena *herd_arena_new(herd_ctx *cx) {
    herd_arena *arena = HERD_NEW(cx, herd_arena, 1);
    herd_defer(cx, free_arena, arena);
    return arena;
}

static bool add_block(herd_arena *arena, size_t size) {
    block *fresh = malloc(sizeof *fresh + size + SPARE);
    if (!fresh)
        return false;
    fresh->older = arena->newest;
    *arena = (herd_arena){
        .newest = fresh, .at = fresh->bytes, .end = fresh->bytes + size, .used = arena->used};
    return true;
}

void *herd_arena_alloc(herd_ctx *cx, herd_arena *arena, size_t count, size_t size) {
    size_t bytes;
    bool possible = !__builtin_mul_overflow(count, size, &bytes) && bytes < PTRDIFF_MAX / 2;
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    bool fits = arena->newest && bytes <= (size_t)(arena->end - arena->at);
    size_t ample = HERD_MAX(bytes + SMALLEST_BLOCK, arena->used / 4);
    if (!possible || (!fits && !add_block(arena, ample))) {
        herd_fail(cx, "not enough memory for %.0f MB", (double)count * (double)size / 1e6);
        return NULL;
    }
    arena->at += bytes;
    arena->used += bytes;
    return arena->at - bytes;
}

void *herd_arena_copy(herd_ctx *cx, herd_arena *arena, const void *bytes, size_t size) {
    void *copy = herd_arena_alloc(cx, arena, size, 1);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

void *herd_arena_grow(herd_ctx *cx, herd_arena *arena, void *items, int *capacity, size_t size) {
    if (*capacity > INT_MAX / 2) {
        herd_fail(cx, "a list of more than %d items is too long", *capacity);
        return items;
    }
    int larger = *capacity ? 2 * *capacity : HERD_MAX((int)(SMALLEST_LIST / size), 1);
    void *room = herd_arena_alloc(cx, arena, larger, size);
    if (!room)
        return items;
    if (items)
        memcpy(room, items, *capacity * size);
    *capacity = larger;
    return room;
}

void herd_arena_prefetch(const herd_arena *arena) {
    if (arena->newest)
        herd_prefetch(arena->newest, (size_t)(arena->at - (char *)arena->newest));
}

void herd_arena_clear(herd_arena *arena) {
    if (arena->newest && arena->newest->older) {
        size_t needed = arena->used;
        herd_arena_free(arena);
        add_block(arena, needed + needed / 16);
    }
    arena->at = arena->newest ? arena->newest->bytes : NULL;
    arena->used = 0;
}

void herd_arena_free(herd_arena *arena) {
    for (block *b = arena->newest, *older; b; b = older) {
        older = b->older;
        free(b);
    }
    *arena = (herd_arena){0};
}
