/* cuda-compiled, which Kaldi's scripts run to learn whether they may use a GPU. */
#include "base/options.h"
#include "ops/device.h"
#include "tools/programs.h"

void herd_main_cuda_compiled(herd_ctx *cx, char **argv) {
    const herd_opt opts[] = {
        HERD_ABOUT("Exits with status 0 if Herd was built with its CUDA side, and 1 if not."),
    };
    if (herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        herd_set_status(cx, !herd_cuda_built());
}
