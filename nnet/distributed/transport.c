#include "distributed/transport.h"

#include <string.h>

static const char *const names[] = {"auto", "nccl", "nccl-without-p2p", "files"};

herd_transport herd_parse_transport(herd_ctx *cx, const char *name) {
    for (int i = 0; i < HERD_LEN(names); i++)
        if (!strcmp(name, names[i]))
            return (herd_transport)i;
    herd_fail(cx, "--averaging is '%s', but must be auto, nccl, nccl-without-p2p or files", name);
    return HERD_BY_AUTO;
}

const char *herd_transport_name(herd_transport transport) {
    return names[transport];
}

herd_transport herd_transport_fallback(herd_transport transport) {
    return transport < HERD_BY_NCCL_WITHOUT_P2P ? HERD_BY_NCCL_WITHOUT_P2P : HERD_BY_FILES;
}
