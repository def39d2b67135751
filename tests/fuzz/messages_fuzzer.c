/* A stream of the messages that agents, the broker and workers exchange. None is acted on. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "os/channel.h"
#include "tests/fuzz/fuzz.h"

static void read_fields(herd_ctx *cx, const herd_msg *m) {
    for (int i = 0; i < HERD_MIN(m->fields.n, 20); i++) {
        herd_msg_int(m, m->fields.v[i].key);
        herd_msg_all(cx, m, m->fields.v[i].key);
    }
}

void fuzz(herd_ctx *cx, fuzz_input input) {
    int fd = open(input.path, O_RDONLY);
    herd_channel *channel = herd_channel_new(cx, fd, fd);
    herd_text again = herd_text_new(cx);
    for (herd_msg *m; (m = herd_channel_wait(cx, channel, 1));) {
        read_fields(cx, m);
        herd_msg_encode(m, &again);
    }
    if (again.n > input.size || memcmp(again.v, input.bytes, again.n) != 0)
        abort();
}
