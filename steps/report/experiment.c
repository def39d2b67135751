#include "steps/report/experiment.h"

#include <math.h>

#include "os/file.h"
#include "steps/report/log_file.h"

/* A frame-level acoustic model is scored as `combined`, before it gets its priors. Without a
 * combination, the last iteration's model is the final one. */
static herd_iteration_log final_scores(herd_ctx *cx, const herd_run_logs *logs) {
    static const char *const sets[] = {"train", "valid"};
    herd_iteration_log scores = {.objective = {NAN, NAN}, .accuracy = {NAN, NAN}};
    int last = logs->iterations.n - 1;
    bool finished = herd_exists(herd_format(cx, "%s/final.mdl", logs->dir)) ||
                    herd_exists(herd_format(cx, "%s/final.raw", logs->dir));
    bool uncombined = finished && last >= 0 && !logs->iterations.v[last].jobs;
    const char *names[] = {"final", "combined", herd_format(cx, "%d", last)};
    for (int set = 0; set < HERD_SETS; set++)
        for (int i = 0; i < HERD_LEN(names) - !uncombined && isnan(scores.objective[set]); i++) {
            const char *path =
                herd_format(cx, "%s/log/compute_prob_%s.%s.log", logs->dir, sets[set], names[i]);
            herd_read_scores(&scores, set, herd_read_log_file(cx, path));
        }
    return scores;
}

static herd_experiment read_experiment(herd_ctx *cx, const char *dir) {
    herd_experiment r = {.logs = herd_run_logs_read(cx, dir)};
    int count = r.logs.iterations.n;
    if (!count)
        herd_fail(cx, "%s/log has no logs of training, such as train.0.1.log", dir);
    r.bottleneck = herd_find_bottleneck(cx, r.logs.intervals);
    r.speeds = HERD_NEW(cx, double, count);
    double *ends = HERD_NEW(cx, double, count), before = INFINITY;
    HERD_EACH (s, r.logs.intervals) {
        before = fmin(before, s->start);
        if (s->iteration >= 0 && s->iteration < count)
            ends[s->iteration] = fmax(ends[s->iteration], s->start + s->seconds);
    }
    for (int i = 0; i < count; i++) {
        double frames = r.logs.iterations.v[i].frames, seconds = ends[i] - before;
        r.speeds[i] = seconds > 0 ? frames / seconds : NAN;
        r.iterations += r.logs.iterations.v[i].jobs > 0;
        r.frames += frames;
        r.seconds += fmax(seconds, 0);
        before = fmax(before, ends[i]);
    }
    r.phases = herd_phases_read(cx, dir);
    r.final = final_scores(cx, &r.logs);
    r.decodes = herd_decodes_read(cx, dir);
    return r;
}

herd_experiments herd_experiments_read(herd_ctx *cx, herd_strings dirs) {
    herd_experiments all = {0};
    HERD_EACH (dir, dirs)
        *HERD_PUSH(cx, all) = read_experiment(cx, *dir);
    return all;
}
