/* nnet3-info and nnet3-am-info. */
#include "model/info.h"

#include <stdio.h>

#include "base/options.h"
#include "tools/programs.h"

static void describe(herd_ctx *cx, char **argv, bool acoustic, const char *about) {
    const char *src = "";
    const herd_opt opts[] = {
        HERD_ABOUT(about),
        HERD_ARG("nnet-in", &src, "model to describe; --verbose=2 adds singular values"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_am am = acoustic ? herd_am_load(cx, src) : herd_am_load_any(cx, src);
    if (herd_error(cx))
        return;
    fputs(acoustic ? herd_am_info(cx, &am) : herd_nnet_info(cx, am.net), stdout);
    herd_blame(cx, "%s", src);
}

void herd_main_info(herd_ctx *cx, char **argv) {
    describe(cx, argv, false, "Prints a network's context, nodes and components.");
}

void herd_main_am_info(herd_ctx *cx, char **argv) {
    describe(cx, argv, true, "Prints an acoustic model's dimensions, priors and network.");
}
