/* A network config and, after a form feed, edit directives for it. */
#include <string.h>

#include "model/config.h"
#include "model/edit/edits.h"
#include "model/info.h"
#include "model/nnet_io.h"
#include "tests/fuzz/fuzz.h"

void fuzz(herd_ctx *cx, fuzz_input input) {
    if (fuzz_reaches_out(input.bytes))
        return;
    size_t length = strcspn(input.bytes, "\f");
    herd_nnet *net = herd_nnet_new(cx);
    herd_rng rng = herd_rng_new(0);
    herd_nnet_configure(net, herd_strndup(cx, input.bytes, length), input.path, &rng);
    if (length < input.size)
        herd_nnet_edit(net, input.bytes + length + 1, "edits");
    if (herd_error(cx))
        return;
    herd_nnet_info(cx, net);
    herd_nnet_prepare_for_test(net);
    herd_write_nnet(herd_out_memory(cx, false), net);
}
