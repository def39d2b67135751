/* herd probe: measures one PC for herd doctor. */
#include "steps/doctor/probe.h"

#include "base/options.h"
#include "tools/programs.h"
#include "tools/worker_process.h"

void herd_main_probe(herd_ctx *cx, char **argv) {
    const char *path, *number, *task;
    const herd_opt opts[] = {
        HERD_ABOUT("A probe of herd doctor, which starts it."),
        HERD_ARG("rendezvous-file", &path, "where to find the doctor"),
        HERD_ARG("number", &number, "of this probe"),
        HERD_ARG("task", &task, "setup, gpus or trial"),
    };
    if (herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        herd_run_probe(cx, path, number, task, &herd_worker_process);
}
