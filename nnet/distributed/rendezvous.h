/* How a process that was started through --cmd finds the one that started it: a file on the shared
 * disk, which only its owner can read, holds one message with the addresses, a port and a token. */
#ifndef HERD_DISTRIBUTED_RENDEZVOUS_H
#define HERD_DISTRIBUTED_RENDEZVOUS_H

#include "os/message.h"

typedef struct {
    herd_msg *message; /* Its type is Herd's version. The host may add fields before publishing. */
    const char *path;
    int listener; /* The host's. It does not block. */
} herd_meeting;

/* Listens on an IPv4 address, or on all if that is "", until cx is freed. The file will be in
 * `folder`. */
herd_meeting herd_meeting_host(herd_ctx *cx, const char *folder, const char *address);
void herd_meeting_publish(herd_ctx *cx, const herd_meeting *m);
/* Whether a guest's message has the token. */
bool herd_meeting_admits(const herd_meeting *m, const herd_msg *greeting);

herd_meeting herd_meeting_read(herd_ctx *cx, const char *path);
/* A socket to the host, or -1 if none of its addresses answers. */
int herd_meeting_call(herd_ctx *cx, const herd_meeting *m);

/* The message that a file holds. Never NULL. */
herd_msg *herd_msg_load(herd_ctx *cx, const char *path);
void herd_msg_save(herd_ctx *cx, const herd_msg *m, const char *path);

#endif
