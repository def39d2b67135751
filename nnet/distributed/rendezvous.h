/* How a process that was started through --cmd finds the one that started it: a file on the shared
 * disk, which only its owner can read, holds one message with the addresses, a port and a token.
 *
 * The host calls herd_rendezvous_listen and then herd_rendezvous_publish. The other process calls
 * herd_rendezvous_read and herd_rendezvous_connect, and puts the token in its first message. */
#ifndef HERD_DISTRIBUTED_RENDEZVOUS_H
#define HERD_DISTRIBUTED_RENDEZVOUS_H

#include "os/message.h"

typedef struct {
    herd_msg *message; /* Its type is Herd's version. The host may add fields before publishing. */
    const char *path;
    int listener; /* The host's listening socket, which does not block. */
} herd_rendezvous;

/* TCP ports, for firewalls. Both are 0 where any will do. */
typedef struct {
    int first, last;
} herd_port_range;

#define HERD_PORTS_HELP "the TCP ports to listen on, as in 29500-29999; by default any"
/* Parses the value of --ports: a port, a range or "". */
herd_port_range herd_parse_ports(herd_ctx *cx, const char *text);

/* Listens on an IPv4 address, or on all if that is "", at the first free port, until cx is freed.
 * The file will be in `folder`. */
herd_rendezvous herd_rendezvous_listen(herd_ctx *cx, const char *folder, const char *address,
                                       herd_port_range ports);
void herd_rendezvous_publish(herd_ctx *cx, const herd_rendezvous *m);
/* Whether a peer's message has the token. */
bool herd_rendezvous_admits(const herd_rendezvous *m, const herd_msg *greeting);

herd_rendezvous herd_rendezvous_read(herd_ctx *cx, const char *path);
/* A socket to the host, or -1 if none of its addresses answers. */
int herd_rendezvous_connect(herd_ctx *cx, const herd_rendezvous *m);

/* The message that a file holds. Never NULL. */
herd_msg *herd_msg_load(herd_ctx *cx, const char *path);
void herd_msg_save(herd_ctx *cx, const herd_msg *m, const char *path);

#endif
