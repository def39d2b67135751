/* Messages over a socket or a pair of pipes, without ever blocking on a slow peer.
 *
 * An event loop calls herd_channel_watch for each channel, then poll, then herd_channel_pump, and
 * then herd_channel_next until that gives NULL. herd_channel_wait does all this for one channel. */
#ifndef HERD_OS_CHANNEL_H
#define HERD_OS_CHANNEL_H

#include <poll.h>

#include "os/message.h"

typedef struct {
    int in, out;
    herd_text received, unsent;
    size_t taken; /* How many of the received bytes have been decoded. */
    bool closed;  /* Nothing more will arrive: the peer has gone, or has sent an invalid message. */
} herd_channel;

typedef HERD_LIST(struct pollfd) herd_polls;

/* `in` and `out` may be the same. They are closed with cx. */
herd_channel *herd_channel_new(herd_ctx *cx, int in, int out);
/* Sends what it can now, and keeps the rest for herd_channel_pump. */
void herd_channel_send(herd_channel *channel, const herd_msg *m);
/* Adds to `polls` the events that the channel is waiting for. */
void herd_channel_watch(herd_ctx *cx, const herd_channel *channel, herd_polls *polls);
/* Writes and reads what can be written and read now. */
void herd_channel_pump(herd_channel *channel);
/* The next message that has arrived, made in cx, or NULL. */
herd_msg *herd_channel_next(herd_ctx *cx, herd_channel *channel);
/* The same, but waits. NULL after `seconds`, on a signal, or when the channel has closed. */
herd_msg *herd_channel_wait(herd_ctx *cx, herd_channel *channel, double seconds);

/* Closes the descriptor when cx is freed. */
void herd_close_with(herd_ctx *cx, int fd);
/* Writes one message to a blocking descriptor. */
bool herd_msg_write(const herd_msg *m, int fd);
/* Writes all of the bytes to a blocking descriptor. */
bool herd_write_fully(int fd, const char *bytes, size_t size);

#endif
