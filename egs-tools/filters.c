/* The copy, shuffle, subset and merge programs. Their options are with their stages in nnet/egs,
 * because a trainer reads the same command lines. */
#include "egs/filter.h"
#include "tools/programs.h"

void herd_main_egs_filter(herd_ctx *cx, char **argv) {
    herd_run_filter(cx, argv);
}
