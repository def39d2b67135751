#include "base/ctx.h"

#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A node of a circular list. As the header of an allocation it keeps malloc's alignment. */
typedef struct ring {
    alignas(max_align_t) struct ring *prev;
    struct ring *next;
} ring;

typedef struct {
    ring link;
    void (*release)(void *);
    void *arg;
} deferred;

struct herd_ctx {
    herd_ctx *root;
    ring blocks, calls;
    deferred *in_parent;
    char *error; /* The error and the status are kept in the root context. */
    int status;
    bool status_set;
};

static void *required(void *memory) {
    if (!memory)
        herd_out_of_memory();
    return memory;
}

static void ring_add(ring *head, ring *item) {
    *item = (ring){head, head->next};
    head->next->prev = item;
    head->next = item;
}

static void ring_remove(ring *item) {
    item->prev->next = item->next;
    item->next->prev = item->prev;
}

static void free_child(void *child) {
    ((herd_ctx *)child)->in_parent = NULL;
    herd_ctx_free(child);
}

herd_ctx *herd_ctx_new(herd_ctx *parent) {
    herd_ctx *cx = required(calloc(1, sizeof *cx));
    cx->root = parent ? parent->root : cx;
    cx->blocks = (ring){&cx->blocks, &cx->blocks};
    cx->calls = (ring){&cx->calls, &cx->calls};
    if (parent) {
        herd_defer(parent, free_child, cx);
        cx->in_parent = (deferred *)parent->calls.next;
    }
    return cx;
}

void herd_ctx_free(herd_ctx *cx) {
    if (!cx)
        return;
    while (cx->calls.next != &cx->calls) {
        deferred *call = (deferred *)cx->calls.next;
        ring_remove(&call->link);
        call->release(call->arg);
        free(call);
    }
    for (ring *block = cx->blocks.next, *next; block != &cx->blocks; block = next) {
        next = block->next;
        free(block);
    }
    if (cx->in_parent) {
        ring_remove(&cx->in_parent->link);
        free(cx->in_parent);
    }
    free(cx->error);
    free(cx);
}

void herd_defer(herd_ctx *cx, void (*release)(void *), void *arg) {
    deferred *call = required(malloc(sizeof *call));
    call->release = release;
    call->arg = arg;
    ring_add(&cx->calls, &call->link);
}

void herd_fail(herd_ctx *cx, const char *format, ...) {
    if (herd_error(cx))
        return;
    va_list args;
    va_start(args, format);
    if (vasprintf(&cx->root->error, format, args) < 0)
        herd_out_of_memory();
    va_end(args);
}

void herd_blame(herd_ctx *cx, const char *format, ...) {
    char *cause = cx->root->error;
    if (!cause)
        return;
    va_list args;
    va_start(args, format);
    char *place = herd_vformat(cx, format, args);
    va_end(args);
    cx->root->error = NULL;
    herd_fail(cx, "%s: %s", place, cause);
    free(cause);
}

const char *herd_error(const herd_ctx *cx) {
    return cx->root->error;
}

int herd_status(const herd_ctx *cx) {
    if (cx->root->status_set)
        return cx->root->status;
    return herd_error(cx) ? 255 : 0;
}

void herd_set_status(herd_ctx *cx, int status) {
    cx->root->status = status;
    cx->root->status_set = true;
}

static bool block_size(size_t count, size_t size, size_t *bytes) {
    return !__builtin_mul_overflow(count, size, bytes) &&
           !__builtin_add_overflow(*bytes, sizeof(ring), bytes) && *bytes <= PTRDIFF_MAX;
}

static void *allocate(herd_ctx *cx, size_t count, size_t size) {
    size_t bytes;
    ring *block = block_size(count, size, &bytes) ? calloc(1, bytes) : NULL;
    if (!block)
        return NULL;
    ring_add(&cx->blocks, block);
    return block + 1;
}

static void *resize(herd_ctx *cx, void *memory, size_t count, size_t size) {
    size_t bytes;
    if (!block_size(count, size, &bytes))
        return NULL;
    ring *block = realloc(memory ? (ring *)memory - 1 : NULL, bytes);
    if (!block)
        return NULL;
    if (memory)
        block->prev->next = block->next->prev = block;
    else
        ring_add(&cx->blocks, block);
    return block + 1;
}

static void *or_fail(herd_ctx *cx, void *memory, size_t count, size_t size) {
    if (!memory)
        herd_fail(cx, "not enough memory for %.0f MB", (double)count * (double)size / 1e6);
    return memory;
}

void *herd_alloc(herd_ctx *cx, size_t count, size_t size) {
    return required(allocate(cx, count, size));
}

void *herd_try_alloc(herd_ctx *cx, size_t count, size_t size) {
    return herd_error(cx) ? NULL : or_fail(cx, allocate(cx, count, size), count, size);
}

void *herd_try_resize(herd_ctx *cx, void *block, size_t count, size_t size) {
    return herd_error(cx) ? NULL : or_fail(cx, resize(cx, block, count, size), count, size);
}

void herd_release(void *block) {
    if (!block)
        return;
    ring_remove((ring *)block - 1);
    free((ring *)block - 1);
}

void *herd_make_room(herd_ctx *cx, void *items, int count, int *capacity, size_t size) {
    if (count >= *capacity) {
        if (count > INT_MAX / 2)
            herd_out_of_memory();
        *capacity = HERD_MAX(4, 2 * count);
        items = required(resize(cx, items, *capacity, size));
    }
    memset((char *)items + count * size, 0, size);
    return items;
}

void *herd_memdup(herd_ctx *cx, const void *bytes, size_t size) {
    void *copy = required(resize(cx, NULL, size, 1));
    return size ? memcpy(copy, bytes, size) : copy;
}

char *herd_strndup(herd_ctx *cx, const char *text, size_t length) {
    length = strnlen(text, length);
    return memcpy(herd_alloc(cx, length + 1, 1), text, length);
}

char *herd_strdup(herd_ctx *cx, const char *text) {
    return herd_memdup(cx, text, strlen(text) + 1);
}

char *herd_vformat(herd_ctx *cx, const char *format, va_list args) {
    char *text;
    if (vasprintf(&text, format, args) < 0)
        herd_out_of_memory();
    char *owned = herd_strdup(cx, text);
    free(text);
    return owned;
}

char *herd_format(herd_ctx *cx, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = herd_vformat(cx, format, args);
    va_end(args);
    return text;
}

static void free_apart(void *cx) {
    herd_ctx_free(cx);
}

herd_ctx *herd_ctx_apart(herd_ctx *owner) {
    herd_ctx *cx = herd_ctx_new(NULL);
    herd_defer(owner, free_apart, cx);
    return cx;
}
