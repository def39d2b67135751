#include "steps/report/logs.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "steps/config/schedule.h"
#include "steps/report/log_file.h"
#include "steps/report/timeline.h"

typedef struct {
    const char *host;
    int iteration;
    double start, seconds, frames, startup, input;
} job;

typedef HERD_LIST(job) jobs;

static herd_iteration_log *iteration_log(herd_ctx *cx, herd_run_logs *logs, int iteration) {
    while (logs->iterations.n <= iteration)
        *HERD_PUSH(cx, logs->iterations) =
            (herd_iteration_log){.objective = {NAN, NAN}, .accuracy = {NAN, NAN}};
    return &logs->iterations.v[iteration];
}

void herd_read_scores(herd_iteration_log *c, int set, const char *text) {
    static const char *const kinds[] = {"log-likelihood", "log-probability", "objective"};
    char words[64];
    for (int i = 0; i < HERD_LEN(kinds) && isnan(c->objective[set]); i++) {
        snprintf(words, sizeof words, "Overall %s for 'output' is ", kinds[i]);
        c->objective[set] = herd_number_after(text, words);
    }
    c->accuracy[set] = herd_number_after(text, "Overall accuracy for 'output' is ");
}

static job read_job(herd_ctx *cx, herd_run_logs *logs, int iteration, const char *text) {
    const char *host = strstr(text, "# Running on ");
    const char *total = strstr(text, "Overall average objective function for 'output' is");
    total = total ? strstr(total, " over ") : NULL;
    host = host ? host + strlen("# Running on ") : "this PC";
    job j = {.host = herd_strndup(cx, host, strcspn(host, "\n")),
             .iteration = iteration,
             .start = herd_log_start(text),
             .seconds = herd_number_after(text, "# Accounting: time="),
             .frames = total ? strtod(total + strlen(" over "), NULL) : 0,
             .startup = herd_number_after(text, "start-up "),
             .input = herd_number_after(text, "waiting for input ")};
    herd_iteration_log *c = iteration_log(cx, logs, iteration);
    c->jobs++;
    c->frames += j.frames = isfinite(j.frames) ? j.frames : 0;
    c->longest = fmax(c->longest, j.seconds);
    logs->by_kaldi |= total && isnan(j.input);
    if (isnan(j.input + j.startup))
        j.startup = j.input = 0;
    else
        j.seconds = j.startup + j.input + herd_number_after(text, "compute ");
    return j;
}

static int by_start(const void *a, const void *b) {
    double x = ((const job *)a)->start, y = ((const job *)b)->start;
    return (x > y) - (x < y);
}

/* Logs do not name the GPU, so jobs of one iteration that overlap on a PC get a lane each. */
static void intervals_from_jobs(herd_ctx *cx, herd_run_logs *logs, jobs all) {
    typedef struct {
        const char *host, *name;
        int iteration;
        double free;
    } lane;
    HERD_LIST(lane) lanes = {0};
    if (all.n)
        qsort(all.v, all.n, sizeof *all.v, by_start);
    HERD_EACH (j, all) {
        int i = 0, number = 1;
        for (; i < lanes.n; i++) {
            const lane *l = &lanes.v[i];
            bool same = !strcmp(l->host, j->host);
            if (same && (l->iteration != j->iteration || l->free < j->start + 0.5))
                break;
            number += same;
        }
        if (i == lanes.n)
            *HERD_PUSH(cx, lanes) =
                (lane){.host = j->host, .name = herd_format(cx, "%s/%d", j->host, number)};
        lane *l = &lanes.v[i];
        double at = fmax(j->start, l->free);
        double parts[] = {[HERD_STARTING] = j->startup,
                          [HERD_READING] = j->input,
                          [HERD_COMPUTING] = j->seconds - j->startup - j->input};
        for (int a = 0; a < HERD_LEN(parts); a++) {
            *HERD_PUSH(cx, logs->intervals) =
                (herd_interval){.worker = l->name,
                                .iteration = j->iteration,
                                .activity = a,
                                .start = at,
                                .seconds = parts[a],
                                .frames = a == HERD_COMPUTING ? j->frames : 0};
            at += parts[a];
        }
        l->iteration = j->iteration;
        l->free = at;
    }
}

static int by_interval_start(const void *a, const void *b) {
    double x = ((const herd_interval *)a)->start, y = ((const herd_interval *)b)->start;
    return (x > y) - (x < y);
}

/* Jobs' logs, and the timelines of Herd 0.1.0, do not mark where a run was stopped and resumed. So
 * a long time in which no worker does anything is taken for a pause, and cut out. */
static void cut_unmarked_pauses(herd_intervals intervals) {
    if (!intervals.n)
        return;
    qsort(intervals.v, intervals.n, sizeof *intervals.v, by_interval_start);
    double end = intervals.v->start, cut = 0;
    HERD_EACH (s, intervals) {
        if (s->start - cut > end + HERD_LONGEST_IDLE_SECONDS)
            cut = s->start - end;
        s->start -= cut;
        end = fmax(end, s->start + s->seconds);
    }
}

/* The iteration in a name of the form PREFIX NUMBER SUFFIX, where the suffix starts with a dot. */
static int iteration_in(const char *name, const char *prefix) {
    size_t length = strlen(prefix), all = strlen(name);
    if (strncmp(name, prefix, length) != 0 || strcmp(name + all - 4, ".log") != 0)
        return -1;
    char *end;
    long number = strtol(name + length, &end, 10);
    return end > name + length && *end == '.' && number <= HERD_MAX_ITERATIONS ? (int)number : -1;
}

static void read_log(herd_ctx *cx, herd_run_logs *logs, const char *name, jobs *all) {
    static const char *const prefixes[] = {"compute_prob_train.", "compute_prob_valid.", "train."};
    for (int kind = 0; kind < HERD_LEN(prefixes); kind++) {
        int iteration = iteration_in(name, prefixes[kind]);
        if (iteration < 0)
            continue;
        herd_ctx *own = herd_ctx_new(cx);
        const char *text = herd_read_log_file(own, herd_format(own, "%s/log/%s", logs->dir, name));
        if (kind < HERD_SETS) {
            herd_read_scores(iteration_log(cx, logs, iteration), kind, text);
        } else {
            job j = read_job(cx, logs, iteration, text);
            if (isfinite(j.start + j.seconds))
                *HERD_PUSH(cx, *all) = j;
        }
        herd_ctx_free(own);
    }
}

herd_run_logs herd_run_logs_read(herd_ctx *cx, const char *dir) {
    herd_run_logs logs = {.dir = dir};
    const char *path = herd_format(cx, "%s/log", dir);
    DIR *folder = opendir(path);
    if (!folder) {
        herd_fail(cx, "cannot read %s: %m", path);
        return logs;
    }
    jobs all = {0};
    for (const struct dirent *entry; (entry = readdir(folder));)
        read_log(cx, &logs, entry->d_name, &all);
    closedir(folder);
    if (!logs.by_kaldi)
        logs.intervals = herd_timeline_read(cx, dir);
    if (!logs.intervals.n)
        intervals_from_jobs(cx, &logs, all);
    cut_unmarked_pauses(logs.intervals);
    return logs;
}

const char *herd_accuracy_report(herd_ctx *cx, const herd_run_logs *logs, bool chain) {
    herd_text text = herd_text_new(cx);
    herd_text_printf(&text, "%%Iter\tduration\ttrain_objective\tvalid_objective\tdifference\n");
    long seconds = 0;
    HERD_EACH (c, logs->iterations) {
        const double *scores = chain ? c->objective : c->accuracy;
        double train = scores[HERD_TRAIN_SET], valid = scores[HERD_VALID_SET];
        if (c->jobs && !isnan(train + valid))
            herd_text_printf(&text, "%d\t%.1f\t%g\t%g\t%g\n", (int)(c - logs->iterations.v),
                             c->longest, train, valid, valid - train);
        seconds += (long)fmin(c->longest, INT32_MAX);
    }
    herd_text_printf(&text, "Total training time is %ld:%02ld:%02ld\n", seconds / 3600,
                     seconds / 60 % 60, seconds % 60);
    return text.v;
}
