/* Raw nets and acoustic models. What can be read can be described, and written and read again. */
#include <stdlib.h>

#include "model/info.h"
#include "model/nnet_io.h"
#include "tests/fuzz/fuzz.h"

void fuzz(herd_ctx *cx, fuzz_input input) {
    herd_am am = herd_am_load_any(cx, input.path);
    if (herd_error(cx))
        return;
    herd_nnet_info(cx, am.net);
    herd_out *out = herd_out_memory(cx, true);
    herd_write_mark(out);
    herd_write_nnet(out, herd_nnet_copy(cx, am.net));
    if (herd_error(cx))
        return;
    size_t size;
    const char *bytes = herd_out_bytes(out, &size);
    herd_in *in = herd_in_memory(cx, "copy", bytes, size);
    herd_read_mark(in);
    herd_read_nnet(in);
    if (herd_error(cx))
        abort();
}
