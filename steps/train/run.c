#include "steps/train/run.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"
#include "steps/config/egs_dir.h"
#include "steps/config/runners.h"
#include "steps/config/shell_paths.h"
#include "steps/config/shell_utils.h"
#include "steps/train/driver.h"
#include "steps/train/finalize.h"
#include "steps/train/fit_jobs.h"
#include "steps/train/prepare.h"
#include "steps/train/preview.h"
#include "steps/train/stop_listener.h"
#include "steps/train/summary.h"

/* Under Herd's runner a worker is asked for even where no GPU is free: its call waits in the queue,
 * and so starts on any PC that returns. */
static void train(herd_ctx *parent, const herd_schedule *s, herd_state *state, char **words,
                  const char *herd, herd_capacity capacity) {
    const herd_train_options *opt = s->options;
    int jobs = opt->fitted_workers ? s->most_jobs : HERD_MAX(opt->first_jobs, opt->last_jobs);
    int count = opt->workers                        ? opt->workers
                : capacity.runner || !capacity.most ? HERD_MIN(jobs, HERD_MAX_WORKERS)
                                                    : HERD_MIN(jobs, capacity.most);
    printf("%s %d iterations, with %d to %d jobs on %d archives\n",
           state->next > 0 ? herd_format(parent, "Going on from stage %d of", state->next)
                           : "Training for",
           s->iterations.n, opt->first_jobs, opt->fitted_workers ? jobs : opt->last_jobs,
           opt->archives);
    herd_print_occupancy(parent, s, capacity);
    herd_ctx *cx = herd_ctx_new(parent);
    herd_launcher *launcher = herd_launch_workers(cx, opt, words, herd, capacity, count);
    if (!herd_error(cx))
        herd_run_driver(cx, s, state, launcher, capacity);
    herd_ctx_free(cx);
}

/* Fails unless the model that the next stage starts from, or that stands for the result, is
 * there and can be read. */
static void check_start(herd_ctx *cx, const herd_schedule *s, const herd_state *state) {
    const herd_train_options *opt = s->options;
    int count = s->iterations.n;
    const char *final = herd_model_named(cx, opt, "final");
    if (state->next <= count && !herd_exists(herd_model_path(cx, opt, state->next)))
        herd_fail(cx,
                  "%s is missing, so the run cannot go on from it. Give the --stage of a model "
                  "that exists, or --stage=-10 to train afresh",
                  herd_model_path(cx, opt, state->next));
    if (state->next > 0 && state->next <= count && !herd_error(cx))
        herd_check_checkpoint(cx, opt, state->next);
    if (opt->stage > count && state->superseded)
        herd_fail(cx,
                  "--stage=%d is beyond the last iteration, %d, so nothing would be trained on the "
                  "changed inputs",
                  opt->stage, count - 1);
    if (state->next > count + herd_has_priors(opt) && !herd_exists(final))
        herd_fail(
            cx,
            "stage %d is beyond the last iteration, %d, and there is no %s. Give a lower --stage",
            state->next, count - 1, final);
}

/* Without combination the final model is a link to the last one, which training would replace. */
static void detach_final_model(herd_ctx *cx, const herd_train_options *opt) {
    const char *final = herd_model_named(cx, opt, "final");
    struct stat status;
    if (lstat(final, &status) == 0 && S_ISLNK(status.st_mode) && herd_exists(final))
        herd_shell(cx, "cp -- %s %s.new && mv -- %s.new %s", final, final, final, final);
}

static bool removes_egs(const herd_train_options *opt) {
    return opt->cleanup && opt->own_egs && opt->remove_egs && !opt->corpus;
}

static void clean_up(herd_ctx *cx, const herd_schedule *s) {
    const herd_train_options *opt = s->options;
    for (int i = 0; i < s->iterations.n; i++)
        if (i % opt->preserve_interval != 0)
            herd_remove_checkpoint(cx, opt, i);
    if (removes_egs(opt))
        herd_shell(cx, "steps/nnet2/remove_egs.sh %s", opt->egs_dir);
}

static void run(herd_ctx *cx, herd_train_options *opt, char **words, const char *herd) {
    herd_warn_if_machines_unused(cx, opt->cmd);
    herd_check_paths(cx, opt);
    herd_exit_on_stop(cx, opt->cmd);
    herd_make_folder(cx, herd_format(cx, "%s/log", opt->dir));
    herd_state state = herd_state_open(cx, opt);
    if (state.next == HERD_FINISHED || herd_error(cx))
        return;
    if (state.next == opt->stage)
        detach_final_model(cx, opt);
    herd_prepare(cx, opt, &state, herd);
    herd_capacity capacity = herd_error(cx) ? (herd_capacity){0} : herd_capacity_of(cx, opt);
    if (!herd_error(cx))
        herd_fit_jobs(cx, opt, &state.fit, capacity);
    herd_schedule s = herd_schedule_new(cx, opt);
    check_start(cx, &s, &state);
    herd_state_advance(&state, state.next);
    if (herd_error(cx))
        return;
    herd_put_file(cx, herd_format(cx, "%s/num_iters", opt->dir),
                  herd_format(cx, "%d\n", s.iterations.n));
    if (state.next < s.iterations.n + 2)
        train(cx, &s, &state, words, herd, capacity);
    if (state.next < s.iterations.n + 2) {
        if (!herd_error(cx))
            printf("Stopped before iteration %d, as --exit-stage asks\n", state.next);
        return;
    }
    herd_write_summary(cx, opt);
    herd_state_finish(&state, removes_egs(opt));
    if (opt->cleanup && !herd_error(cx))
        clean_up(cx, &s);
}

void herd_train_run(herd_ctx *cx, char **words, const char *herd) {
    herd_train_options opt;
    if (!herd_train_options_parse(cx, words, &opt))
        return;
    if (opt.dry_run) {
        herd_preview_archives(cx, &opt);
        herd_fit_jobs_dry(cx, &opt);
        herd_schedule s = herd_schedule_new(cx, &opt);
        herd_schedule_print(cx, &s);
        return;
    }
    run(cx, &opt, words, herd);
    const char *model = herd_model_named(cx, &opt, "final");
    if (!herd_error(cx) && opt.exit_stage == INT32_MAX)
        printf("The model is %s\n", model);
}
