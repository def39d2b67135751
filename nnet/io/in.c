/* The sources of input (files, pipes and memory), and the buffer that they fill. */
#include "io/in.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "io/cache.h"
#include "io/pipe.h"
#include "io/specifier.h"
#include "os/file.h"
#include "os/progress_counter.h"

/* Reads start small after a seek, for lists that hop about in an archive, and stay within the
 * processor's cache. */
enum { FIRST_READ = 4096, LARGEST_READ = 256 << 10 };

typedef struct {
    herd_in in;
    herd_ctx *owner;
    int fd; /* -1 in memory, and when closed. */
    bool standard, regular, ended;
    bool shared;        /* The fd is another input's, which also checks the file at its end. */
    struct stat opened; /* The status of a regular file when it was opened. */
    herd_pipe command;
    herd_cached *cached;
    char *buffer;
    size_t capacity, read_size;
    int64_t end_offset; /* The offset of in.end in the input. */
    int64_t position;   /* The offset of the next read from a regular file. */
    const char *start;  /* The first of the bytes in memory. */
    int64_t lines;      /* Line breaks before `start`; -1 where they mean nothing. */
} source;

static _Thread_local int cancel_fd = -1;

void herd_in_cancel_by(int fd) {
    cancel_fd = fd;
}

static void close_fd(source *s) {
    if (s->fd >= 0 && !s->standard && !s->shared)
        close(s->fd);
    s->fd = -1;
    s->ended = true;
}

static void abandon(void *self) {
    source *s = self;
    close_fd(s);
    herd_pipe_abandon(&s->command);
}

static source *new_source(herd_ctx *cx, const char *name) {
    source *s = HERD_NEW(cx, source, 1);
    *s = (source){.owner = cx, .fd = -1, .ended = true, .read_size = FIRST_READ};
    s->start = "";
    s->in = (herd_in){.cx = cx, .name = name, .binary = false, .at = s->start, .end = s->start};
    return s;
}

void herd_in_seek(herd_in *in, int64_t offset, size_t wanted) {
    source *s = (source *)in;
    if (s->regular && offset > s->opened.st_size && !s->shared)
        herd_fail(in->cx, "%s: offset %lld is past the end, at %lld", in->name, (long long)offset,
                  (long long)s->opened.st_size);
    else if (!s->regular && lseek(s->fd, offset, SEEK_SET) < 0)
        herd_fail(in->cx, "%s: cannot seek to %lld: %m", in->name, (long long)offset);
    s->lines = offset ? -1 : 0;
    in->at = in->end = s->start;
    s->end_offset = s->position = offset;
    s->read_size = wanted;
    s->ended = false;
}

static void seek(source *s, int64_t offset) {
    if (offset > s->end_offset || s->end_offset - offset > s->in.end - s->start) {
        herd_in_seek(&s->in, offset, FIRST_READ);
        return;
    }
    s->in.at = s->in.end - (s->end_offset - offset);
    s->lines = -1;
}

static void open_source(source *s, herd_name name) {
    herd_ctx *cx = s->owner;
    if (name.kind == HERD_NAME_INVALID) {
        herd_fail(cx, "cannot read '%s': %s", s->in.name, name.text);
    } else if (name.kind == HERD_NAME_STANDARD) {
        s->in.name = "standard input";
        s->standard = true;
        herd_widen_pipe(s->fd = STDIN_FILENO);
    } else if (name.kind == HERD_NAME_COMMAND) {
        char *text = herd_strndup(cx, name.text, name.length);
        s->in.name = herd_format(cx, "the output of '%s'", text);
        s->fd = herd_pipe_start(cx, &s->command, text, false);
    } else {
        s->in.name = herd_strndup(cx, name.text, name.length);
        if ((s->fd = herd_open_to_read(s->in.name)) < 0)
            herd_fail(cx, "%s: cannot open: %m", s->in.name);
    }
}

herd_in *herd_in_open_raw(herd_ctx *cx, const char *rxfilename) {
    source *s = new_source(cx, herd_strdup(cx, rxfilename));
    herd_name name = herd_parse_name(rxfilename, false);
    if (!herd_error(cx))
        open_source(s, name);
    if (s->fd < 0)
        return &s->in;
    herd_defer(cx, abandon, s);
    s->ended = false;
    /* Files in /proc claim to be regular and empty. */
    s->regular = !s->standard && fstat(s->fd, &s->opened) == 0 && S_ISREG(s->opened.st_mode) &&
                 s->opened.st_size > 0;
    if (name.offset > 0)
        seek(s, name.offset);
    return &s->in;
}

herd_in *herd_in_open(herd_ctx *cx, const char *rxfilename) {
    herd_in *in = herd_in_open_raw(cx, rxfilename);
    herd_read_mark(in);
    return in;
}

herd_in *herd_in_memory(herd_ctx *cx, const char *name, const void *bytes, size_t size) {
    source *s = new_source(cx, herd_strdup(cx, name));
    s->start = size ? bytes : "";
    s->end_offset = (int64_t)size;
    s->in = (herd_in){
        .cx = cx, .name = s->in.name, .binary = true, .at = s->start, .end = s->start + size};
    return &s->in;
}

bool herd_in_reuse(herd_in *in, const char *rxfilename) {
    source *s = (source *)in;
    herd_name name = herd_parse_name(rxfilename, false);
    if (!s->regular || s->fd < 0 || name.offset < 0 ||
        strncmp(in->name, name.text, name.length) != 0 || in->name[name.length])
        return false;
    seek(s, name.offset);
    return true;
}

void herd_in_use_cache(herd_in *in) {
    source *s = (source *)in;
    if (s->regular && s->end_offset == 0 &&
        (s->cached = herd_cache_open(s->owner, in->name, s->fd)))
        fstat(s->fd, &s->opened); /* The cache has just asked for the latest. */
}

int64_t herd_in_shareable(const herd_in *in) {
    const source *s = (const source *)in;
    bool can = s->regular && s->fd >= 0 &&
               (s->cached ? herd_cache_is_whole(s->cached) : !herd_on_network(in->name));
    return can ? s->opened.st_size - herd_in_offset(in) : 0;
}

herd_in *herd_in_share(herd_ctx *cx, const herd_in *in) {
    const source *original = (const source *)in;
    source *s = new_source(cx, in->name);
    s->fd = original->fd;
    s->cached = original->cached;
    s->opened = original->opened;
    s->regular = s->shared = true;
    return &s->in;
}

void herd_in_close(herd_in *in) {
    source *s = (source *)in;
    close_fd(s);
    if (herd_error(in->cx))
        herd_pipe_abandon(&s->command);
    herd_pipe_wait(in->cx, &s->command, true);
    herd_release(s->buffer);
    s->buffer = NULL;
    in->at = in->end = s->start = "";
}

int64_t herd_in_offset(const herd_in *in) {
    return ((const source *)in)->end_offset - (in->end - in->at);
}

static int64_t lines_so_far(const source *s) {
    if (s->in.binary || s->lines < 0 || memchr(s->start, '\0', s->in.at - s->start))
        return -1;
    int64_t lines = s->lines;
    for (const char *c = s->start; (c = memchr(c, '\n', s->in.at - c)); c++)
        lines++;
    return lines;
}

void herd_in_fail(herd_in *in, const char *format, ...) {
    if (herd_error(in->cx))
        return;
    va_list args;
    va_start(args, format);
    const char *cause = herd_vformat(in->cx, format, args);
    va_end(args);
    long long offset = herd_in_offset(in), lines = lines_so_far((source *)in);
    if (lines < 0)
        herd_fail(in->cx, "%s: byte %lld: %s", in->name, offset, cause);
    else
        herd_fail(in->cx, "%s: line %lld, byte %lld: %s", in->name, lines + 1, offset, cause);
}

static void reach_end(source *s) {
    s->ended = true;
    struct stat now;
    if (s->command.pid) {
        close_fd(s);
        herd_pipe_wait(s->in.cx, &s->command, false);
    } else if (s->regular && !s->shared && fstat(s->fd, &now) == 0 &&
               (!herd_same_version(&now, &s->opened) || s->end_offset != now.st_size)) {
        herd_in_fail(&s->in, "the file changed while it was being read");
    }
}

static bool await_input(source *s) {
    struct pollfd fds[] = {{s->fd, POLLIN, 0}, {cancel_fd, POLLIN, 0}};
    while (poll(fds, 2, -1) < 0 && errno == EINTR) {
    }
    if (fds[1].revents)
        herd_in_fail(&s->in, "reading was stopped");
    return !fds[1].revents;
}

/* Reads at least one byte; 0 at the end or on failure. */
static size_t read_some(source *s, char *bytes, size_t size) {
    bool wait = cancel_fd >= 0;
    while (!s->ended && !herd_error(s->in.cx) && (!wait || await_input(s))) {
        ssize_t got = s->cached    ? herd_cache_read(s->cached, bytes, size, s->position)
                      : s->regular ? pread(s->fd, bytes, size, s->position)
                                   : read(s->fd, bytes, size);
        s->position += HERD_MAX(got, 0);
        if (got > 0) {
            herd_count_progress();
            return (size_t)got;
        }
        if (got == 0)
            reach_end(s);
        else if (errno == EAGAIN)
            wait = true;
        else if (errno != EINTR)
            herd_in_fail(&s->in, "cannot read: %m");
    }
    return 0;
}

/* Drops the consumed bytes and makes room for more. The buffer grows only as data arrives. */
static bool make_room(source *s) {
    size_t kept = (size_t)(s->in.end - s->in.at);
    s->lines = s->in.at == s->start ? s->lines : lines_so_far(s);
    if (kept && s->in.at != s->buffer)
        memmove(s->buffer, s->in.at, kept);
    bool enough = s->buffer && s->capacity >= kept + s->read_size;
    char *buffer =
        enough ? s->buffer : herd_try_resize(s->owner, s->buffer, 2, kept + s->read_size);
    if (buffer && !enough) {
        s->buffer = buffer;
        s->capacity = 2 * (kept + s->read_size);
    }
    s->in.at = s->start = s->buffer ? s->buffer : "";
    s->in.end = s->in.at + kept;
    if (!buffer)
        herd_in_fail(&s->in, "not enough memory");
    return buffer != NULL;
}

static bool refill(source *s) {
    if (s->ended || !make_room(s))
        return false;
    size_t got = read_some(s, s->buffer + (s->in.end - s->in.at), s->read_size);
    s->in.end += got;
    s->end_offset += (int64_t)got;
    s->read_size = HERD_MIN(2 * s->read_size, LARGEST_READ);
    return got > 0;
}

bool herd_in_has(herd_in *in, size_t size) {
    if (herd_error(in->cx))
        return false;
    while ((size_t)(in->end - in->at) < size)
        if (!refill((source *)in))
            return false;
    return true;
}

static void fail_short(herd_in *in, size_t wanted, size_t found) {
    herd_in_fail(in, "need %zu bytes, found %zu", wanted, found);
}

/* Refuses at once what a file is too short for, so that a damaged size costs no memory. */
static bool could_have(source *s, size_t size) {
    size_t left = (size_t)HERD_MAX(s->opened.st_size - herd_in_offset(&s->in), 0);
    if (s->regular && size > left)
        fail_short(&s->in, size, left);
    return !herd_error(s->in.cx);
}

bool herd_in_need(herd_in *in, size_t size) {
    if ((size_t)(in->end - in->at) >= size)
        return !herd_error(in->cx);
    if (could_have((source *)in, size) && !herd_in_has(in, size))
        fail_short(in, size, (size_t)(in->end - in->at));
    return !herd_error(in->cx);
}

const char *herd_in_take(herd_in *in, size_t size) {
    if (!herd_in_need(in, size))
        return NULL;
    in->at += size;
    return in->at - size;
}

void herd_read_bytes(herd_in *in, void *bytes, size_t size) {
    const char *next = herd_in_take(in, size);
    if (size && next)
        memcpy(bytes, next, size);
    else if (size)
        memset(bytes, 0, size);
}

/* Reads past the buffer, straight into a block that grows as the data arrives. */
static char *read_large_block(source *s, size_t size) {
    herd_in *in = &s->in;
    size_t done = (size_t)(in->end - in->at), buffered = done, capacity = 0;
    char *block = NULL;
    while (done < size && !herd_error(in->cx)) {
        if (done >= capacity) {
            capacity = s->regular ? size : HERD_MIN(size, 4 * (done + LARGEST_READ));
            if (!(block = herd_try_resize(in->cx, block, capacity, 1)))
                return NULL;
        }
        size_t got = read_some(s, block + done, capacity - done);
        if (!got)
            fail_short(in, size, done);
        done += got;
    }
    if (!block || herd_error(in->cx))
        return NULL;
    memcpy(block, in->at, buffered);
    s->end_offset += (int64_t)(size - buffered);
    s->lines = -1;
    in->at = s->start = in->end;
    return block;
}

void *herd_read_block(herd_in *in, size_t count, size_t size) {
    source *s = (source *)in;
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        herd_in_fail(in, "a size of %zu x %zu bytes is impossible", count, size);
    if (!could_have(s, bytes))
        return NULL;
    if (bytes > (size_t)(in->end - in->at) + LARGEST_READ)
        return read_large_block(s, bytes);
    const char *next = herd_in_take(in, bytes);
    char *block = next ? herd_try_resize(in->cx, NULL, bytes, 1) : NULL;
    return block ? memcpy(block, next, bytes) : NULL;
}

char *herd_read_rest(herd_in *in, size_t *size) {
    herd_in_has(in, SIZE_MAX);
    size_t left = herd_error(in->cx) ? 0 : (size_t)(in->end - in->at);
    char *rest = herd_alloc(in->cx, left + 1, 1);
    herd_read_bytes(in, rest, left);
    if (size)
        *size = left;
    return rest;
}
