/* herd init: sets up a recipe's folder for Herd, and then runs the doctor. */
#include "steps/init/init.h"

#include <stdio.h>

#include "steps/config/shell_utils.h"
#include "steps/doctor/doctor.h"
#include "steps/init/changes.h"
#include "tools/programs.h"

/* Returns the command line with its options alone, so that they may stand anywhere. */
static char **take_arguments(herd_ctx *cx, char **argv, herd_strings *arguments) {
    herd_strings options = {0};
    *HERD_PUSH(cx, options) = *argv;
    *HERD_PUSH(cx, options) = "--print-args=false";
    for (char **word = argv + 1; *word; word++)
        if (!strncmp(*word, "--", 2))
            *HERD_PUSH(cx, options) = *word;
        else
            *HERD_PUSH(cx, *arguments) = *word;
    *HERD_PUSH(cx, options) = NULL;
    return (char **)options.v;
}

void herd_main_init_recipe(herd_ctx *cx, char **argv) {
    herd_doctor_options doctor = {.herd = herd_take_path(cx), .use_gpu = "optional", .ports = ""};
    bool undo = false, run_doctor = true;
    herd_strings arguments = {0};
    const herd_opt opts[] = {
        HERD_ABOUT(
            "Sets up a Kaldi recipe for Herd, from the recipe's folder:\n\n"
            "  herd init [PC...] [SCRIPT...]\n"
            "  herd init pc1 pc2 'pc3 gpus=0' local/chain/run_tdnn.sh\n\n"
            "It ends path.sh with herd.sh, puts `herd run` in each runner variable of cmd.sh, "
            "lists\n"
            "the PCs in .queue/machines, and runs herd doctor. Name this PC too, if it is to take\n"
            "jobs. For each script NAME.sh it writes NAME_herd.sh, which calls `herd train`."),
        HERD_OPT("undo", &undo, "put the original files back, and remove the new ones"),
        HERD_OPT("doctor", &run_doctor, "run herd doctor afterwards"),
        HERD_OPT("use-gpu", &doctor.use_gpu, "no leaves the GPUs out of the doctor's checks"),
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!herd_parse_args(cx, take_arguments(cx, argv, &arguments), opts, HERD_LEN(opts)))
        return;
    if (undo && arguments.n)
        herd_fail(cx, "--undo takes back everything, so it takes no PCs or scripts");
    else if (undo)
        herd_init_undo(cx);
    else
        herd_init_recipe(cx, doctor.herd, arguments);
    if (undo || !run_doctor || herd_error(cx))
        return;
    putchar('\n');
    if (herd_run_doctor(cx, &doctor))
        herd_set_status(cx, 1);
}
