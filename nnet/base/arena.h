/* Memory for many small pieces that die together, and that is used again without the allocator.
 * It belongs to no context, so it can pass from thread to thread. {0} is empty. */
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
/* Unset bytes, aligned to 8, with at least 8 readable ones after them. NULL if cx fails here for
 * want of memory. */
void *herd_arena_alloc(herd_ctx *cx, herd_arena *arena, size_t count, size_t size);
void *herd_arena_copy(herd_ctx *cx, herd_arena *arena, const void *bytes, size_t size);
/* Ends all pieces, and keeps the room. */
void herd_arena_clear(herd_arena *arena);
void herd_arena_free(herd_arena *arena);

#endif
