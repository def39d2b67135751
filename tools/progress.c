/* nnet3-show-progress. */
#include "base/log.h"
#include "base/options.h"
#include "model/info.h"
#include "tools/programs.h"

void herd_cmd_show_progress(herd_ctx *cx, char **argv) {
    const char *old_name = "", *new_name = "";
    const herd_opt opts[] = {
        HERD_ABOUT("Shows how far each component moved between two networks."),
        HERD_IGNORED("use-gpu", const char *),
        HERD_ARG("old-nnet-in", &old_name, "the earlier model"),
        HERD_ARG("new-nnet-in", &new_name, "the later model"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    const herd_nnet *before = herd_nnet_load(cx, old_name), *after = herd_nnet_load(cx, new_name);
    if (herd_error(cx))
        return;
    if (herd_nnet_parameter_count(before) != herd_nnet_parameter_count(after)) {
        HERD_WARN("The networks differ in size, so there is no progress to show.");
        return;
    }
    herd_log_progress(cx, before, after);
    herd_blame(cx, "%s does not match %s", new_name, old_name);
}
