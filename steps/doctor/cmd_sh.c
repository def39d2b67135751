#include "steps/doctor/cmd_sh.h"

#include <stdio.h>
#include <string.h>

#include "cmd/machines.h"
#include "cmd/request.h"
#include "os/file.h"
#include "os/process.h"
#include "steps/config/runners.h"

#define RUN_INIT "run `herd init`, which puts `herd run` there and keeps the options."

/* The most that one PC can give a job. */
typedef struct {
    double memory;
    int gpus;
    bool elsewhere; /* The list has a PC other than this one. */
} cluster_limits;

static cluster_limits limits_of(const herd_cluster_status *cluster) {
    cluster_limits most = {0};
    HERD_EACH (pc, cluster->pcs) {
        most.elsewhere |= pc->listed && !pc->local;
        if (pc->listed && pc->up) {
            most.memory = HERD_MAX(most.memory, pc->memory);
            most.gpus = HERD_MAX(most.gpus, pc->cards.n);
        }
    }
    return most;
}

/* The program through which one of Kaldi's runners submits jobs, if that program is missing. */
static const char *missing_scheduler(herd_ctx *cx, const char *runner) {
    const char *program = !strcmp(runner, "slurm.pl")                                ? "sbatch"
                          : !strcmp(runner, "queue.pl") || !strcmp(runner, "pbs.pl") ? "qsub"
                                                                                     : NULL;
    if (!program)
        return NULL;
    const char *script =
        herd_format(cx, "[ ! -f path.sh ] || . ./path.sh >/dev/null 2>&1; command -v %s", program);
    return *herd_output_of(cx, script, NULL) ? NULL : program;
}

static void check_other_runner(herd_findings *f, const herd_runner_variable *v,
                               cluster_limits most) {
    const char *runner = v->runner < 0 ? "" : basename(v->words.v[v->runner]);
    const char *missing = missing_scheduler(f->cx, runner);
    bool fault = missing || !v->words.n || (most.elsewhere && herd_runner_variable_trains(v->name));
    herd_finding(f, fault ? HERD_FAULT : HERD_NOTE, v->name, "'%s' %s", v->value,
                 missing ? herd_format(f->cx, "needs %s, which this PC does not have", missing)
                 : !v->words.n    ? "names no runner"
                 : most.elsewhere ? "will not use the listed PCs"
                                  : "is not Herd's runner");
    if (fault)
        herd_suggest_fix(RUN_INIT);
}

static void check_request(herd_findings *f, const herd_runner_variable *v, herd_cmd_request r,
                          cluster_limits most, bool gpus) {
    bool named_for_gpus = !strcmp(v->name, "cuda_cmd") || !strcmp(v->name, "gpu_cmd");
    bool known = most.memory > 0 && !r.machines; /* The limits are those of this variable's PCs. */
    if (known && r.memory > most.memory) {
        herd_finding(f, HERD_FAULT, v->name,
                     "'%s' asks for more memory than the %s of the largest PC", v->value,
                     herd_show_memory(f->cx, most.memory));
        herd_suggest_fix("lower its --mem in cmd.sh.");
    } else if (known && gpus && r.gpus > most.gpus) {
        herd_finding(f, HERD_NOTE, v->name,
                     "'%s' asks for more GPUs than any PC has, so its jobs will fail", v->value);
    } else if (gpus && most.gpus && named_for_gpus && !r.gpus) {
        herd_finding(f, HERD_NOTE, v->name,
                     "'%s' has no --gpu, so its jobs see a card only if the script asks for one, "
                     "as the nnet3 drivers do",
                     v->value);
    } else {
        herd_finding(f, HERD_OK, v->name, "%s", v->value);
    }
}

static void check_herd_runner(herd_findings *f, const herd_runner_variable *v, cluster_limits most,
                              bool gpus) {
    herd_ctx *attempt = herd_ctx_apart(f->cx);
    herd_cmd_request request = herd_runner_variable_request(attempt, v);
    if (!herd_error(attempt)) {
        check_request(f, v, request, most, gpus);
        return;
    }
    herd_finding(f, HERD_FAULT, v->name, "'%s': %s", v->value, herd_error(attempt));
    herd_suggest_fix("correct that in cmd.sh; `herd run --help` lists the options.");
}

void herd_check_cmd_sh(herd_findings *f, const herd_cluster_status *cluster, bool gpus) {
    if (!herd_exists("cmd.sh"))
        return;
    puts("cmd.sh");
    herd_ctx *attempt = herd_ctx_apart(f->cx);
    herd_runner_variables variables = herd_read_cmd_sh(attempt);
    if (herd_error(attempt)) {
        herd_finding(f, HERD_FAULT, "reading", "%s", herd_error(attempt));
        herd_suggest_fix(
            "correct the file, so that `. ./cmd.sh` works; `herd init` mends line ends.");
    } else if (!variables.n) {
        herd_finding(f, HERD_FAULT, "runners", "it sets neither train_cmd nor any other runner");
        herd_suggest_fix("run `herd init`.");
    }
    cluster_limits most = limits_of(cluster);
    HERD_EACH (v, variables)
        if (v->is_herd)
            check_herd_runner(f, v, most, gpus);
        else
            check_other_runner(f, v, most);
}
