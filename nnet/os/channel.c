#include "os/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"

static void close_channel(void *self) {
    herd_channel *channel = self;
    close(channel->in);
    if (channel->out != channel->in)
        close(channel->out);
}

herd_channel *herd_channel_new(herd_ctx *cx, int in, int out) {
    herd_channel *channel = HERD_NEW(cx, herd_channel, 1);
    *channel = (herd_channel){
        .in = in, .out = out, .received = herd_text_new(cx), .unsent = herd_text_new(cx)};
    fcntl(in, F_SETFL, O_NONBLOCK);
    fcntl(out, F_SETFL, O_NONBLOCK);
    herd_defer(cx, close_channel, channel);
    return channel;
}

static void drop_front(herd_text *bytes, size_t count) {
    bytes->n -= count;
    memmove(bytes->v, bytes->v + count, bytes->n);
}

static bool would_block(void) {
    return errno == EAGAIN || errno == EINTR;
}

static void flush(herd_channel *channel) {
    if (!channel->unsent.n)
        return;
    ssize_t sent = send(channel->out, channel->unsent.v, channel->unsent.n, MSG_NOSIGNAL);
    if (sent < 0 && errno == ENOTSOCK)
        sent = write(channel->out, channel->unsent.v, channel->unsent.n);
    if (sent >= 0)
        drop_front(&channel->unsent, sent);
    else if (!would_block())
        channel->unsent.n =
            0; /* The peer has gone. Reading notices that, after any last messages. */
}

void herd_channel_send(herd_channel *channel, const herd_msg *m) {
    herd_msg_encode(m, &channel->unsent);
    flush(channel);
}

void herd_channel_watch(herd_ctx *cx, const herd_channel *channel, herd_polls *polls) {
    if (!channel->closed)
        *HERD_PUSH(cx, *polls) = (struct pollfd){.fd = channel->in, .events = POLLIN};
    if (!channel->unsent.n)
        return;
    /* poll refuses more entries than a process may have descriptors, so a socket gets just one. */
    if (channel->closed || channel->out != channel->in)
        HERD_PUSH(cx, *polls)->fd = channel->out;
    polls->v[polls->n - 1].events |= POLLOUT;
}

void herd_channel_pump(herd_channel *channel) {
    flush(channel);
    if (channel->taken)
        drop_front(&channel->received, channel->taken);
    channel->taken = 0;
    char bytes[1 << 16];
    while (!channel->closed && channel->received.n < 2 * (size_t)HERD_MAX_MESSAGE) {
        ssize_t count = read(channel->in, bytes, sizeof bytes);
        if (count < 0 && would_block())
            break;
        if (count > 0)
            herd_text_add(&channel->received, bytes, count);
        else
            channel->closed = true;
    }
}

herd_msg *herd_channel_next(herd_ctx *cx, herd_channel *channel) {
    herd_msg *m = NULL;
    long used = herd_msg_decode(cx, channel->received.v + channel->taken,
                                channel->received.n - channel->taken, &m);
    channel->closed |= used < 0;
    channel->taken = used < 0 ? channel->received.n : channel->taken + used;
    return m;
}

herd_msg *herd_channel_wait(herd_ctx *cx, herd_channel *channel, double seconds) {
    double deadline = herd_now() + seconds;
    for (;;) {
        herd_msg *m = herd_channel_next(cx, channel);
        double left = deadline - herd_now();
        if (m || channel->closed || left <= 0)
            return m;
        herd_polls polls = {0};
        herd_channel_watch(cx, channel, &polls);
        int ready = poll(polls.v, polls.n, 1 + (int)(1000 * HERD_MIN(left, 3600)));
        herd_release(polls.v);
        if (ready < 0)
            return NULL;
        herd_channel_pump(channel);
    }
}

bool herd_write_fully(int fd, const char *bytes, size_t size) {
    while (size > 0) {
        ssize_t written = write(fd, bytes, size);
        if (written < 0 && errno != EINTR)
            return false;
        bytes += HERD_MAX(written, 0);
        size -= HERD_MAX(written, 0);
    }
    return true;
}

static void close_descriptor(void *fd) {
    close(*(int *)fd);
}

void herd_close_with(herd_ctx *cx, int fd) {
    herd_defer(cx, close_descriptor, herd_memdup(cx, &fd, sizeof fd));
}

bool herd_msg_write(const herd_msg *m, int fd) {
    herd_text bytes = herd_text_new(m->cx);
    herd_msg_encode(m, &bytes);
    return herd_write_fully(fd, bytes.v, bytes.n);
}
