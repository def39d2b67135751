/* The copy, shuffle, subset and merge programs. Their options are in nnet/egs/command_line.c. */
#include "egs/command_line.h"
#include "egs/pipeline.h"
#include "tools/programs.h"

void herd_main_egs_filter(herd_ctx *cx, char **argv) {
    herd_filter_command command;
    if (!herd_parse_filter_command(cx, argv, herd_parse_args, &command))
        return;
    herd_filter *source = herd_egs_open(cx, command.input, command.kind);
    herd_filter *filter = herd_filter_from_command(cx, source, &command);
    herd_rng rng = herd_filter_rng(command.random_output ? command.copy.seed : 0, "scatter");
    if (!herd_error(cx))
        herd_egs_write(filter, command.outputs, command.random_output ? &rng : NULL);
}
