#include "steps/doctor/doctor.h"

#include <stdio.h>

#include "cmd/cluster_status.h"
#include "steps/doctor/cmd_sh.h"
#include "steps/doctor/judge.h"
#include "steps/doctor/prober.h"

typedef struct {
    const herd_doctor_options *options;
    herd_findings findings;
    herd_prober *prober;
    herd_timed_pcs timed;
    double model_bytes;
} doctor;

/* `timed` comes with the PC's name, workers and link. */
static void time_model(doctor *d, herd_timed_pc timed, int gpus) {
    const herd_msg *m = herd_prober_run(d->prober, &d->findings, timed.name, "trial", gpus);
    if (!m || !herd_judge_trial(&d->findings, m, &timed))
        return;
    timed.gpus = gpus > 0;
    timed.state_bytes = herd_msg_number(m, "state");
    d->model_bytes = herd_msg_number(m, "model");
    *HERD_PUSH(d->findings.cx, d->timed) = timed;
}

static void check_pc(doctor *d, const herd_cluster_status_pc *pc) {
    herd_findings *f = &d->findings;
    const char *use_gpu = d->options->use_gpu;
    printf("%s\n", pc->name);
    if (!pc->up) {
        herd_finding(f, HERD_FAULT, "login", "%s %s", pc->name, pc->problem);
        herd_suggest_fix(
            "`ssh` to it must work from here without a question; or take it off the list.");
        return;
    }
    int idle = 0, cards = strcmp(use_gpu, "no") ? pc->cards.n : 0;
    for (int i = 0; i < cards; i++)
        idle += !strcmp(pc->cards.v[i].state, "free");
    herd_finding(f, HERD_OK, pc->local ? "this PC" : "login",
                 "Herd " HERD_VERSION ", %d cores, %.0f GB, %d GPUs%s", pc->cores, pc->memory / 1e9,
                 pc->cards.n, pc->cards.n ? herd_format(f->cx, " (%s)", pc->cards.v->name) : "");
    const herd_msg *m = herd_prober_run(d->prober, f, pc->name, "setup", 0);
    if (!m)
        return;
    herd_judge_setup(f, m, pc->local);
    double link = pc->local ? 0 : herd_msg_number(m, "link");
    if (idle < cards)
        herd_finding(f, HERD_NOTE, "GPUs", "%d are busy, and are not checked", cards - idle);
    if (idle && (m = herd_prober_run(d->prober, f, pc->name, "gpus", idle)))
        herd_judge_gpus(f, m, pc);
    bool on_cpu = !cards && strcmp(use_gpu, "yes") != 0;
    herd_timed_pc timed = {.name = pc->name, .workers = on_cpu ? pc->cores : cards, .link = link};
    if (d->options->run && (idle || on_cpu))
        time_model(d, timed, idle > 0);
}

static const char *address_to_listen_on(const herd_cluster_status *cluster,
                                        const herd_train_options *run) {
    HERD_EACH (pc, cluster->pcs)
        if (pc->listed && !pc->local)
            return run ? run->address : "";
    return "127.0.0.1";
}

int herd_run_doctor(herd_ctx *cx, const herd_doctor_options *options) {
    const herd_cluster_status *cluster = herd_cluster_status_get(cx, options->machines);
    if (herd_error(cx))
        return 0;
    herd_prober_options probing = {.herd = options->herd,
                                   .machines = options->machines,
                                   .address = address_to_listen_on(cluster, options->run),
                                   .ports = options->ports,
                                   .share_gpus = options->share_gpus,
                                   .words = options->words};
    doctor d = {.options = options, .findings = {cx}, .prober = herd_prober_new(cx, &probing)};
    herd_findings *f = &d.findings;
    if (!herd_error(cx))
        herd_check_cmd_sh(f, cluster, strcmp(options->use_gpu, "no") != 0);
    HERD_EACH (pc, cluster->pcs)
        if (pc->listed && !herd_error(cx))
            check_pc(&d, pc);
    if (herd_error(cx))
        return f->faults;
    herd_judge_speeds(f, d.timed);
    if (d.timed.n)
        herd_print_estimates(cx, options->run, d.timed, d.model_bytes);
    else if (options->run && !f->faults)
        herd_finding(f, HERD_FAULT, "trial",
                     "no GPU is free to time the model on; --use-gpu=no uses the CPU");
    printf(f->faults ? "\nFaults: %d\n" : "\nNo faults\n", f->faults);
    return f->faults;
}
