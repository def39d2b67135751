/* herd train: a whole run, from the data to the final model. */
#include <stdio.h>

#include "steps/config/shell_utils.h"
#include "steps/train/run.h"
#include "tools/programs.h"

void herd_main_train(herd_ctx *cx, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    herd_train_run(cx, argv + 1, herd_take_path(cx));
}
