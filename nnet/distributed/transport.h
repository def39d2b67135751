/* The ways in which a group can exchange models, and the order in which it falls back. */
#ifndef HERD_DISTRIBUTED_TRANSPORT_H
#define HERD_DISTRIBUTED_TRANSPORT_H

#include "base/ctx.h"

typedef enum {
    HERD_BY_AUTO, /* NCCL if all members have GPUs, and otherwise files. */
    HERD_BY_NCCL,
    HERD_BY_NCCL_WITHOUT_P2P,
    HERD_BY_FILES,
} herd_transport;

#define HERD_TRANSPORT_HELP "how workers average: auto, nccl, nccl-without-p2p or files"

/* Parses the value of --averaging. */
herd_transport herd_parse_transport(herd_ctx *cx, const char *name);
const char *herd_transport_name(herd_transport transport);
/* The transport to try when this one has failed. */
herd_transport herd_transport_fallback(herd_transport transport);

#endif
