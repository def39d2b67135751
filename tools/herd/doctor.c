/* herd doctor: checks the recipe's set-up and the PCs, and can time a model on them. */
#include "steps/doctor/doctor.h"

#include <stdio.h>

#include "cmd/cluster_status.h"
#include "distributed/rendezvous.h"
#include "steps/config/shell_utils.h"
#include "steps/doctor/trial.h"
#include "tools/programs.h"

/* Whether the words are a command line of herd train, and not the doctor's own options. */
static bool describes_run(char **words) {
    bool found = *words && **words != '-';
    for (; *words; words++)
        found |= !strncmp(*words, "--egs.dir", strlen("--egs.dir")) ||
                 !strncmp(*words, "--feat-dir", strlen("--feat-dir"));
    return found;
}

void herd_main_doctor(herd_ctx *cx, char **argv) {
    herd_doctor_options options = {.herd = herd_take_path(cx), .use_gpu = "optional", .ports = ""};
    herd_train_options run;
    const herd_opt opts[] = {
        HERD_ABOUT(
            "Checks the PCs of .queue/machines, or this one, from a recipe's folder. Given the\n"
            "words of herd train, it also times the model and estimates the run:\n\n"
            "  herd doctor chain FLAGS\n"
            "  herd doctor --trainer.input-model MODEL --egs.dir EGS [FLAGS]"),
        HERD_OPT("machines", &options.machines, "the list of PCs, as for herd run"),
        HERD_OPT("use-gpu", &options.use_gpu, "no leaves the GPUs out"),
        HERD_OPT("ports", &options.ports, HERD_PORTS_HELP),
        HERD_OPT("share-gpus", &options.share_gpus, "try NCCL even on one card"),
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (describes_run(argv + 1)) {
        for (char **word = argv + 1; *word; word++)
            *HERD_PUSH(cx, options.words) = *word;
        if (!herd_trial_options(cx, options.words, &run))
            return;
        herd_schedule_new(cx, &run);
        herd_cmd_is_runner(cx, run.cmd, &options.machines);
        options.run = &run;
        options.use_gpu = run.device_options.use_gpu;
        options.ports = run.ports;
        options.share_gpus = run.share_gpus;
    } else if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts))) {
        return;
    }
    if (!herd_error(cx) && herd_run_doctor(cx, &options))
        herd_set_status(cx, 1);
}
