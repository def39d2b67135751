/* Connecting to the user's broker, through a socket in a folder that only that user can enter:
 * /tmp/herd-UID, or $HERD_RUN_DIR. Make a request, add its own fields, send it, and read the
 * answers from the channel. */
#ifndef HERD_CMD_CLIENT_H
#define HERD_CMD_CLIENT_H

#include "os/channel.h"

/* A request with the CALLER fields of protocol.h. `machines` is as for herd_machines_load. */
herd_msg *herd_client_request(herd_ctx *cx, const char *type, const char *machines);

/* Hands the request to the broker, and returns the channel on which its answers will come. With no
 * broker it starts one, or else returns NULL without failing. */
herd_channel *herd_client_send(herd_ctx *cx, const herd_msg *request, bool start);

#endif
