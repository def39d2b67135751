#include "steps/train/fit_jobs.h"

#include <stdio.h>

#include "steps/train/inputs.h"

/* --fit-jobs is suggested if it would fill this much more of the workers' time. */
#define WORTH_FITTING 0.05

static int workers_of(const herd_train_options *opt, herd_capacity capacity) {
    return HERD_MIN(opt->workers ? opt->workers : capacity.most, HERD_MAX_WORKERS);
}

void herd_fit_jobs(herd_ctx *cx, herd_train_options *opt, herd_fit *fit, herd_capacity capacity) {
    if (!opt->fit_jobs) {
        *fit = (herd_fit){0};
    } else if (fit->last_jobs) {
        opt->last_jobs = fit->last_jobs;
    } else {
        opt->fitted_workers = fit->workers =
            fit->workers ? fit->workers : workers_of(opt, capacity);
        if (!fit->workers)
            herd_fail(cx, "--fit-jobs needs --workers, since '%s' does not tell its size",
                      opt->cmd);
    }
    if (opt->fit_jobs) {
        opt->last_jobs = HERD_MIN(opt->last_jobs, opt->archives * herd_archive_views(opt));
        int most = fit->last_jobs ? opt->last_jobs : opt->archives * herd_archive_views(opt);
        opt->first_jobs = HERD_MIN(opt->first_jobs, most);
    }
}

void herd_fit_jobs_dry(herd_ctx *cx, herd_train_options *opt) {
    if (!opt->fit_jobs || herd_error(cx))
        return;
    herd_state_file run = herd_state_file_read(cx, herd_format(cx, "%s/herd.run", opt->dir));
    herd_fit fit = run.next == HERD_FINISHED && opt->stage <= 0 ? (herd_fit){0} : run.fit;
    bool known = fit.last_jobs || fit.workers || opt->workers;
    herd_fit_jobs(cx, opt, &fit, known ? (herd_capacity){0} : herd_capacity_of(cx, opt));
}

static double occupancy(const herd_schedule *s, int workers) {
    const herd_iteration *last = &s->iterations.v[s->iterations.n - 1];
    return (double)(last->done + last->jobs) / workers /
           herd_schedule_rounds(s, 0, s->iterations.n, workers);
}

void herd_print_occupancy(herd_ctx *parent, const herd_schedule *s, herd_capacity capacity) {
    herd_train_options opt = *s->options;
    int workers = opt.fitted_workers = workers_of(&opt, capacity);
    if (workers < 2 || herd_error(parent) || !(capacity.gpus || opt.workers))
        return;
    herd_ctx *cx = herd_ctx_new(NULL);
    herd_schedule fitted = herd_schedule_new(cx, &opt);
    double busy = occupancy(s, workers), best = herd_error(cx) ? 0 : occupancy(&fitted, workers);
    printf("This schedule can keep %d equal %s %.0f%% busy%s\n", workers,
           capacity.gpus ? "GPUs" : "workers", 100 * busy,
           !opt.fit_jobs && best > busy + WORTH_FITTING
               ? herd_format(cx, "; --fit-jobs would make that %.0f%%", 100 * best)
               : "");
    herd_ctx_free(cx);
}
