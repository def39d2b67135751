/* herd train: a whole run, from the examples to the final model. */
#include <stdio.h>
#include <unistd.h>

#include "steps/config/egs_dir.h"
#include "steps/config/files.h"
#include "steps/report/logs.h"
#include "steps/train/driver.h"
#include "steps/train/prepare.h"
#include "tools/programs.h"

static void fit_jobs(herd_ctx *cx, herd_recipe *r, herd_state *state, herd_capacity capacity) {
    if (!state->jobs)
        state->jobs = HERD_MIN(r->workers ? r->workers : capacity.most, HERD_MAX_WORKERS);
    if (!state->jobs)
        herd_fail(cx, "--fit-jobs needs --workers, since '%s' does not tell its size", r->cmd);
    r->last_jobs = state->jobs = HERD_MIN(state->jobs, r->archives * herd_archive_views(r));
    r->first_jobs = HERD_MIN(r->first_jobs, r->last_jobs);
}

/* Calls beyond the runner's GPUs simply wait, and so take any PC that returns. */
static void train(herd_ctx *parent, const herd_schedule *s, herd_state *state, char **words,
                  const char *herd, herd_capacity capacity) {
    const herd_recipe *r = s->recipe;
    int jobs = HERD_MAX(r->first_jobs, r->last_jobs);
    int count = r->workers                          ? r->workers
                : capacity.runner || !capacity.most ? HERD_MIN(jobs, HERD_MAX_WORKERS)
                                                    : HERD_MIN(jobs, capacity.most);
    printf("%s %d iterations, with %d to %d jobs on %d archives\n",
           state->next > 0 ? herd_format(parent, "Going on from stage %d of", state->next)
                           : "Training for",
           s->iterations.n, r->first_jobs, r->last_jobs, r->archives);
    if (capacity.gpus && capacity.most > jobs && !r->fit_jobs)
        printf("%d of the %d GPUs will stand idle; --fit-jobs would use them\n",
               capacity.most - jobs, capacity.most);
    herd_ctx *cx = herd_ctx_new(parent);
    herd_launcher *launcher = herd_launch_workers(cx, r, words, herd, capacity, count);
    if (!herd_error(cx))
        herd_direct(cx, s, state, launcher,
                    capacity.runner ? HERD_MIN(count, capacity.free) : count);
    herd_ctx_free(cx);
}

static void clean_up(herd_ctx *cx, const herd_schedule *s) {
    const herd_recipe *r = s->recipe;
    for (int i = 0; i < s->iterations.n; i++)
        if (i % r->preserve_interval != 0)
            unlink(herd_model_path(cx, r, i));
    if (r->own_egs && r->remove_egs)
        herd_shell(cx, "steps/nnet2/remove_egs.sh %s", r->egs_dir);
}

static void report(herd_ctx *cx, const herd_recipe *r) {
    bool chain = r->driver == HERD_CHAIN;
    const char *path = herd_format(cx, "%s/accuracy%s.report", r->dir,
                                   r->driver == HERD_RAW_DNN && !r->standalone ? ".output" : "");
    herd_history history = herd_history_read(cx, r->dir);
    herd_put_file(cx, path, herd_accuracy_report(cx, &history, chain));
    const char *script = chain ? "steps/info/chain_dir_info.pl" : "steps/info/nnet3_dir_info.pl";
    if (!r->standalone && herd_exists(script))
        herd_shell(cx, "%s %s", script, r->dir);
    if (*r->email)
        herd_shell(cx, "mail -s %s %s <%s || true", herd_format(cx, "%s is trained", r->dir),
                   r->email, path);
}

static void run(herd_ctx *cx, herd_recipe *r, char **words, const char *herd) {
    herd_make_folder(cx, herd_format(cx, "%s/log", r->dir));
    herd_state state = herd_state_open(cx, r);
    if (state.next == HERD_FINISHED || herd_error(cx))
        return;
    herd_prepare(cx, r, &state, herd);
    herd_capacity capacity = herd_error(cx) ? (herd_capacity){0} : herd_capacity_of(cx, r);
    if (r->fit_jobs && !herd_error(cx))
        fit_jobs(cx, r, &state, capacity);
    herd_schedule s = herd_schedule_new(cx, r);
    herd_state_advance(&state, state.next);
    if (herd_error(cx))
        return;
    herd_put_file(cx, herd_format(cx, "%s/num_iters", r->dir),
                  herd_format(cx, "%d\n", s.iterations.n));
    if (state.next < s.iterations.n + 2)
        train(cx, &s, &state, words, herd, capacity);
    if (state.next < s.iterations.n + 2) {
        if (!herd_error(cx))
            printf("Stopped before iteration %d, as --exit-stage asks\n", state.next);
        return;
    }
    report(cx, r);
    herd_state_advance(&state, HERD_FINISHED);
    if (r->cleanup && !herd_error(cx))
        clean_up(cx, &s);
}

void herd_cmd_train_run(herd_ctx *cx, char **argv) {
    herd_recipe r;
    const char *herd = herd_take_path(cx);
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!herd_recipe_parse(cx, argv + 1, &r))
        return;
    if (r.dry_run) {
        herd_egs_dir_inspect(cx, &r);
        herd_schedule s = herd_schedule_new(cx, &r);
        herd_schedule_print(cx, &s);
        return;
    }
    run(cx, &r, argv + 1, herd);
    const char *model = herd_model_named(cx, &r, "final");
    if (!herd_error(cx) && r.exit_stage == INT32_MAX)
        printf("The model is %s\n", model);
}
