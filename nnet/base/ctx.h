/* A context is one lifetime and one outcome, used by one thread at a time.
 *
 * Memory and open resources belong to a context, so functions need no clean-up paths. The first
 * failure sticks: later calls do nothing and yield zero or empty values. Test herd_error() in
 * open-ended loops, and before indexing by a value that was read. */
#ifndef HERD_BASE_CTX_H
#define HERD_BASE_CTX_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HERD_LEN(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define HERD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define HERD_MAX(a, b) ((a) > (b) ? (a) : (b))
#define HERD_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

typedef struct herd_ctx herd_ctx;

/* Makes a context, and never returns NULL. A child shares its parent's outcome and is freed with it
 * at the latest. Give each thread a context without a parent. */
herd_ctx *herd_ctx_new(herd_ctx *parent);
/* A context with an outcome of its own, for another thread or an attempt. It ends with `owner`. */
herd_ctx *herd_ctx_apart(herd_ctx *owner);
/* Runs the deferred calls and frees the children, newest first, then releases the memory. */
void herd_ctx_free(herd_ctx *cx);
/* Calls release(arg) when cx is freed. */
void herd_defer(herd_ctx *cx, void (*release)(void *), void *arg);

/* Records a failure, unless there is one already. Name the file, the place and the cause. */
void herd_fail(herd_ctx *cx, const char *format, ...) HERD_PRINTF(2, 3);
/* Puts "place: " before the present failure, if there is one. */
void herd_blame(herd_ctx *cx, const char *format, ...) HERD_PRINTF(2, 3);
/* The first failure, or NULL. Borrowed: valid until the next herd_blame or the root is freed. */
const char *herd_error(const herd_ctx *cx);
/* The process's exit status: 0, or 255 after a failure, unless it was set. */
int herd_status(const herd_ctx *cx);
void herd_set_status(herd_ctx *cx, int status);

/* The library does not define this function: the program that links it does, and so decides what
 * happens when an allocation that cannot fail is refused. Herd's is in tools/out_of_memory.c. */
__attribute__((noreturn)) void herd_out_of_memory(void);

/* Zeroed and never NULL, even after a failure. It is for sizes that the program chose or has
 * checked, and calls herd_out_of_memory if the system refuses. */
void *herd_alloc(herd_ctx *cx, size_t count, size_t size) __attribute__((returns_nonnull));
/* Returns zeroed memory, for sizes that come from input. The result is NULL if cx has failed, or
 * fails here for want of memory. */
void *herd_try_alloc(herd_ctx *cx, size_t count, size_t size);
/* Resizes a block of cx (or NULL), leaving new bytes uninitialised. On failure it returns NULL, and
 * the old block stays valid. */
void *herd_try_resize(herd_ctx *cx, void *block, size_t count, size_t size);
/* Frees a block before its context is freed. NULL is allowed. */
void herd_release(void *block);

#define HERD_NEW(cx, type, count) ((type *)herd_alloc(cx, count, sizeof(type)))

void *herd_memdup(herd_ctx *cx, const void *bytes, size_t size) __attribute__((returns_nonnull));
char *herd_strdup(herd_ctx *cx, const char *text) __attribute__((returns_nonnull));
char *herd_strndup(herd_ctx *cx, const char *text, size_t length) __attribute__((returns_nonnull));
char *herd_format(herd_ctx *cx, const char *format, ...) HERD_PRINTF(2, 3);
char *herd_vformat(herd_ctx *cx, const char *format, va_list args) HERD_PRINTF(2, 0);

/* A growing array; {0} is empty. Pushing may move the elements. */
#define HERD_LIST(type) \
    struct { \
        type *v; \
        int n, capacity; \
    }
/* Appends a zeroed element and yields its address. */
#define HERD_PUSH(cx, list) \
    ((list).v = herd_make_room(cx, (list).v, (list).n, &(list).capacity, sizeof *(list).v), \
     &(list).v[(list).n++])
/* Loops with `it` pointing at each element of anything that has .v and .n. */
#define HERD_EACH(it, list) \
    for (__typeof__(&*(list).v) it = (list).v; it && it < (list).v + (list).n; it++)

typedef HERD_LIST(int) herd_ints;
typedef HERD_LIST(const char *) herd_strings;

/* HERD_PUSH's helper. */
void *herd_make_room(herd_ctx *cx, void *items, int count, int *capacity, size_t size)
    __attribute__((returns_nonnull));

#endif
