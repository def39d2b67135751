#include "io/out.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "io/pipe.h"
#include "io/specifier.h"
#include "os/file.h"
#include "os/progress_counter.h"

/* A buffer starts small, because a program may have hundreds of outputs. */
enum { FIRST_BUFFER = 4096, FULL_BUFFER = 128 << 10, WRITE_BACK = 4 << 20 };

typedef struct {
    herd_out out;
    herd_ctx *owner;
    enum { MEMORY, STANDARD, COMMAND, ATOMIC_FILE, FINISHED } state;
    herd_atomic_file atomic_file; /* Its fd is also used for standard output and for commands. */
    herd_pipe command;
    char *buffer;
    int64_t sent, written_back;
} sink;

static void abandon(void *self) {
    sink *s = self;
    if (s->state != STANDARD)
        herd_atomic_file_drop(&s->atomic_file);
    herd_pipe_abandon(&s->command);
}

static sink *new_sink(herd_ctx *cx, const char *name, bool binary) {
    sink *s = HERD_NEW(cx, sink, 1);
    *s = (sink){.owner = cx, .atomic_file.fd = -1, .buffer = herd_alloc(cx, FIRST_BUFFER + 1, 1)};
    s->out = (herd_out){.cx = cx,
                        .name = herd_strdup(cx, name),
                        .binary = binary,
                        .at = s->buffer,
                        .end = s->buffer + FIRST_BUFFER};
    return s;
}

herd_out *herd_out_memory(herd_ctx *cx, bool binary) {
    return &new_sink(cx, "memory", binary)->out;
}

herd_out *herd_out_open_raw(herd_ctx *cx, const char *wxfilename) {
    sink *s = new_sink(cx, wxfilename, false);
    herd_name name = herd_parse_name(s->out.name, true);
    if (name.kind == HERD_NAME_INVALID)
        herd_fail(cx, "cannot write to '%s': %s", wxfilename, name.text);
    if (herd_error(cx))
        return &s->out;
    herd_defer(cx, abandon, s);
    if (name.kind == HERD_NAME_STANDARD) {
        s->state = STANDARD;
        s->out.name = "standard output";
        herd_widen_pipe(s->atomic_file.fd = STDOUT_FILENO);
    } else if (name.kind == HERD_NAME_COMMAND) {
        char *text = herd_strndup(cx, name.text, name.length);
        s->state = COMMAND;
        s->out.name = herd_format(cx, "the input of '%s'", text);
        s->atomic_file.fd = herd_pipe_start(cx, &s->command, text, true);
    } else {
        s->state = ATOMIC_FILE;
        if (!herd_atomic_file_open(cx, &s->atomic_file, s->out.name))
            herd_fail(cx, "%s: cannot create: %m", wxfilename);
    }
    return &s->out;
}

herd_out *herd_out_open(herd_ctx *cx, const char *wxfilename, bool binary) {
    herd_out *out = herd_out_open_raw(cx, wxfilename);
    out->binary = binary;
    herd_write_mark(out);
    return out;
}

const char *herd_out_bytes(herd_out *out, size_t *size) {
    *out->at = '\0';
    if (size)
        *size = (size_t)herd_out_offset(out);
    return ((sink *)out)->buffer;
}

int64_t herd_out_offset(const herd_out *out) {
    const sink *s = (const sink *)out;
    return s->sent + (out->at - s->buffer);
}

/* A command of ours that stops reading is a failure to report, not a reason to die. */
static ssize_t write_without_sigpipe(int fd, const char *bytes, size_t size) {
    sigset_t sigpipe, before;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
    ssize_t done = write(fd, bytes, size);
    int error = errno;
    if (done != (ssize_t)size)
        sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return done;
}

static void end_command(sink *s) {
    herd_atomic_file_drop(&s->atomic_file);
    herd_pipe_wait(s->out.cx, &s->command, false);
}

static void fail_to_write(sink *s) {
    int error = errno;
    if (s->state == COMMAND)
        end_command(s);
    herd_fail(s->out.cx, "%s: byte %lld: cannot write: %s", s->out.name, (long long)s->sent,
              strerror(error));
}

/* Starts the disk on what has been sent, so that the last fsync has little left to wait for. */
static void write_back(sink *s) {
    if (!s->atomic_file.temporary || s->sent - s->written_back < WRITE_BACK)
        return;
    sync_file_range(s->atomic_file.fd, s->written_back, s->sent - s->written_back,
                    SYNC_FILE_RANGE_WRITE);
    s->written_back = s->sent;
}

static void send_bytes(sink *s, const char *bytes, size_t size) {
    for (const char *end = bytes + size; bytes < end && !herd_error(s->out.cx);) {
        size = HERD_MIN((size_t)(end - bytes), WRITE_BACK);
        ssize_t done = s->state == STANDARD || s->atomic_file.temporary
                           ? write(s->atomic_file.fd, bytes, size)
                           : write_without_sigpipe(s->atomic_file.fd, bytes, size);
        if (done >= 0) {
            bytes += done;
            s->sent += done;
            herd_count_progress();
            write_back(s);
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){s->atomic_file.fd, POLLOUT, 0}, 1, -1);
        } else if (errno != EINTR) {
            fail_to_write(s);
        }
    }
}

void herd_out_flush(herd_out *out) {
    sink *s = (sink *)out;
    if (s->state == MEMORY)
        return;
    send_bytes(s, s->buffer, (size_t)(out->at - s->buffer));
    out->at = s->buffer;
}

void herd_out_finish(herd_out *out) {
    sink *s = (sink *)out;
    herd_out_flush(out);
    if (herd_error(out->cx) || s->state == MEMORY || s->state == STANDARD)
        return;
    if (s->state == COMMAND)
        end_command(s);
    else if (s->state == ATOMIC_FILE && !herd_atomic_file_finish(&s->atomic_file))
        fail_to_write(s);
    s->state = FINISHED;
}

void herd_out_close(herd_out *out) {
    sink *s = (sink *)out;
    herd_out_finish(out);
    if (!herd_error(out->cx) && !herd_atomic_file_publish(&s->atomic_file))
        herd_fail(out->cx, "%s: cannot put the file in place: %m", out->name);
    abandon(s);
}

static bool make_room(sink *s, size_t size) {
    herd_out *out = &s->out;
    size_t capacity = (size_t)(out->end - s->buffer);
    if (capacity >= FULL_BUFFER)
        herd_out_flush(out);
    size_t used = (size_t)(out->at - s->buffer);
    if (size > capacity - used) {
        capacity = HERD_MAX(2 * capacity, used + size);
        char *buffer = herd_try_resize(s->owner, s->buffer, capacity + 1, 1);
        if (!buffer)
            return false;
        s->buffer = buffer;
        out->at = buffer + used;
        out->end = buffer + capacity;
    }
    return !herd_error(out->cx);
}

char *herd_out_room(herd_out *out, size_t size) {
    if (size > (size_t)(out->end - out->at) && !make_room((sink *)out, size))
        return NULL;
    out->at += size;
    return out->at - size;
}

void herd_write_bytes(herd_out *out, const void *bytes, size_t size) {
    sink *s = (sink *)out;
    if (size >= FULL_BUFFER && s->state != MEMORY) {
        herd_out_flush(out);
        send_bytes(s, bytes, size);
        return;
    }
    char *room = herd_out_room(out, size);
    if (room && size)
        memcpy(room, bytes, size);
}

void herd_write_text(herd_out *out, const char *text) {
    herd_write_bytes(out, text, strlen(text));
}

void herd_write_format(herd_out *out, const char *format, ...) {
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    size_t left = (size_t)(out->end - out->at);
    size_t length = (size_t)vsnprintf(out->at, left + 1, format, args);
    char *room = herd_out_room(out, length);
    if (room && length > left)
        (void)vsnprintf(room, length + 1, format, again);
    va_end(again);
    va_end(args);
}

void herd_write_mark(herd_out *out) {
    if (out->binary)
        herd_write_bytes(out, "\0B", 2);
}

void herd_write_break(herd_out *out) {
    if (!out->binary)
        herd_write_bytes(out, "\n", 1);
}

void herd_write_token(herd_out *out, const char *token) {
    size_t length = strlen(token);
    char *room = herd_out_room(out, length + 1);
    if (room)
        *(char *)mempcpy(room, token, length) = ' ';
}

void herd_write_bool(herd_out *out, bool value) {
    herd_write_bytes(out, value ? "T " : "F ", out->binary ? 1 : 2);
}

static void write_sized(herd_out *out, const void *value, size_t size) {
    char *room = herd_out_room(out, 1 + size);
    if (room) {
        *room = (char)size;
        memcpy(room + 1, value, size);
    }
}

void herd_write_int(herd_out *out, int value) {
    if (out->binary)
        write_sized(out, &value, sizeof value);
    else
        herd_write_format(out, "%d ", value);
}

void herd_write_float(herd_out *out, float value) {
    if (out->binary)
        write_sized(out, &value, sizeof value);
    else
        herd_write_double(out, value);
}

void herd_write_double(herd_out *out, double value) {
    if (out->binary)
        write_sized(out, &value, sizeof value);
    else
        herd_write_format(out, "%.7g ", value);
}

static void write_int_tuples(herd_out *out, const int *values, int count, int width) {
    if (out->binary) {
        herd_write_int(out, count);
        herd_write_bytes(out, values, sizeof *values * count * width);
        return;
    }
    herd_write_text(out, "[ ");
    for (int i = 0; i < count * width; i++)
        herd_write_format(out, "%d%c", values[i], (i + 1) % width ? ',' : ' ');
    herd_write_text(out, "]\n");
}

void herd_write_ints(herd_out *out, const int *values, int count) {
    write_int_tuples(out, values, count, 1);
}

void herd_write_int_pairs(herd_out *out, const int *values, int pairs) {
    write_int_tuples(out, values, pairs, 2);
}
