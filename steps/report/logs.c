#include "steps/report/logs.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/text.h"
#include "steps/config/files.h"
#include "steps/train/progress.h"

typedef struct {
    const char *host;
    int iteration;
    double start, seconds, frames, startup, input;
} job;

typedef HERD_LIST(job) jobs;

/* The number after the last occurrence of some words, or NaN. */
static double number_after(const char *text, const char *words) {
    const char *last = NULL;
    for (const char *at = text; at && (at = strstr(at, words)); at++)
        last = at + strlen(words);
    char *end;
    double value = last ? strtod(last, &end) : NAN;
    return last && end != last && isfinite(value) ? value : NAN;
}

static herd_iteration_log *iteration_log(herd_ctx *cx, herd_run_logs *h, int iteration) {
    while (h->iterations.n <= iteration)
        *HERD_PUSH(cx, h->iterations) =
            (herd_iteration_log){.objective = {NAN, NAN}, .accuracy = {NAN, NAN}};
    return &h->iterations.v[iteration];
}

static void read_scores(herd_iteration_log *c, int set, const char *text) {
    static const char *const kinds[] = {"log-likelihood", "log-probability", "objective"};
    char words[64];
    for (int i = 0; i < HERD_LEN(kinds) && isnan(c->objective[set]); i++) {
        snprintf(words, sizeof words, "Overall %s for 'output' is ", kinds[i]);
        c->objective[set] = number_after(text, words);
    }
    c->accuracy[set] = number_after(text, "Overall accuracy for 'output' is ");
}

/* As `date` prints it in the C locale. The zone is dropped, since only differences matter. */
static double start_of(const char *text) {
    struct tm parts = {0};
    const char *at = strstr(text, "# Started at ");
    at = at ? strptime(at + strlen("# Started at "), "%a %b %d %H:%M:%S ", &parts) : NULL;
    return at && strptime(at + strcspn(at, " "), " %Y", &parts) ? (double)timegm(&parts) : NAN;
}

static job read_job(herd_ctx *cx, herd_run_logs *h, int iteration, const char *text) {
    const char *host = strstr(text, "# Running on ");
    const char *total = strstr(text, "Overall average objective function for 'output' is");
    total = total ? strstr(total, " over ") : NULL;
    host = host ? host + strlen("# Running on ") : "this PC";
    job j = {herd_strndup(cx, host, strcspn(host, "\n")),
             iteration,
             start_of(text),
             number_after(text, "# Accounting: time="),
             total ? strtod(total + strlen(" over "), NULL) : 0,
             number_after(text, "start-up "),
             number_after(text, "waiting for input ")};
    herd_iteration_log *c = iteration_log(cx, h, iteration);
    c->jobs++;
    c->frames += j.frames = isfinite(j.frames) ? j.frames : 0;
    c->longest = fmax(c->longest, j.seconds);
    h->by_kaldi |= total && isnan(j.input);
    if (isnan(j.input + j.startup))
        j.startup = j.input = 0;
    else
        j.seconds = j.startup + j.input + number_after(text, "compute ");
    return j;
}

static int by_start(const void *a, const void *b) {
    double x = ((const job *)a)->start, y = ((const job *)b)->start;
    return (x > y) - (x < y);
}

/* Logs do not name the GPU, so jobs of one iteration that overlap on a PC get a lane each. */
static void lay_out(herd_ctx *cx, herd_run_logs *h, jobs all) {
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
                (lane){j->host, herd_format(cx, "%s/%d", j->host, number), 0, 0};
        lane *l = &lanes.v[i];
        double at = fmax(j->start, l->free);
        double parts[] = {[HERD_STARTING] = j->startup,
                          [HERD_READING] = j->input,
                          [HERD_COMPUTING] = j->seconds - j->startup - j->input};
        for (int a = 0; a < HERD_LEN(parts); a++) {
            *HERD_PUSH(cx, h->intervals) = (herd_interval){
                l->name, j->iteration, a, at, parts[a], a == HERD_COMPUTING ? j->frames : 0};
            at += parts[a];
        }
        l->iteration = j->iteration;
        l->free = at;
    }
}

/* The pauses of a run that was stopped and resumed are cut out. */
static void read_timeline(herd_ctx *cx, herd_run_logs *h, const char *path) {
    enum { LONGEST_PAUSE = 60 };
    herd_strings lines = herd_split(cx, herd_read_text_file(cx, path), "\n");
    double end = 0, cut = 0;
    HERD_EACH (line, lines) {
        herd_strings f = herd_split(cx, *line, "\t");
        herd_interval s = {.worker = f.v[0]};
        while (f.n == 6 && s.activity < HERD_IDLING &&
               strcmp(f.v[2], herd_activity_names[s.activity]) != 0)
            s.activity++;
        if (f.n != 6 || s.activity == HERD_IDLING || !herd_parse_int(f.v[1], &s.iteration) ||
            !herd_parse_double(f.v[3], &s.start) || !herd_parse_double(f.v[4], &s.seconds) ||
            !herd_parse_double(f.v[5], &s.frames) || !isfinite(s.start + s.seconds + s.frames))
            continue;
        if (end > 0 && s.start - cut > end + LONGEST_PAUSE)
            cut = s.start - end;
        s.start -= cut;
        end = fmax(end, s.start + s.seconds);
        *HERD_PUSH(cx, h->intervals) = s;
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

static void read_log(herd_ctx *cx, herd_run_logs *h, const char *name, jobs *all) {
    static const char *const prefixes[] = {"compute_prob_train.", "compute_prob_valid.", "train."};
    for (int kind = 0; kind < HERD_LEN(prefixes); kind++) {
        int iteration = iteration_in(name, prefixes[kind]);
        if (iteration < 0)
            continue;
        herd_ctx *own = herd_ctx_new(NULL); /* A log that cannot be read is left out. */
        const char *text = herd_read_text_file(own, herd_format(own, "%s/log/%s", h->dir, name));
        if (kind < HERD_SETS) {
            read_scores(iteration_log(cx, h, iteration), kind, text);
        } else {
            job j = read_job(cx, h, iteration, text);
            if (isfinite(j.start + j.seconds))
                *HERD_PUSH(cx, *all) = j;
        }
        herd_ctx_free(own);
    }
}

herd_run_logs herd_run_logs_read(herd_ctx *cx, const char *dir) {
    herd_run_logs h = {.dir = dir};
    const char *path = herd_format(cx, "%s/log", dir);
    DIR *folder = opendir(path);
    if (!folder) {
        herd_fail(cx, "cannot read %s: %m", path);
        return h;
    }
    jobs all = {0};
    for (const struct dirent *entry; (entry = readdir(folder));)
        read_log(cx, &h, entry->d_name, &all);
    closedir(folder);
    path = herd_format(cx, "%s/" HERD_TIMELINE, dir);
    if (herd_exists(path) && !h.by_kaldi)
        read_timeline(cx, &h, path);
    else
        lay_out(cx, &h, all);
    return h;
}

const char *herd_accuracy_report(herd_ctx *cx, const herd_run_logs *h, bool chain) {
    herd_text text = herd_text_new(cx);
    herd_text_printf(&text, "%%Iter\tduration\ttrain_objective\tvalid_objective\tdifference\n");
    long seconds = 0;
    HERD_EACH (c, h->iterations) {
        const double *scores = chain ? c->objective : c->accuracy;
        double train = scores[HERD_TRAIN_SET], valid = scores[HERD_VALID_SET];
        if (c->jobs && !isnan(train + valid))
            herd_text_printf(&text, "%d\t%.1f\t%g\t%g\t%g\n", (int)(c - h->iterations.v),
                             c->longest, train, valid, valid - train);
        seconds += (long)c->longest;
    }
    herd_text_printf(&text, "Total training time is %ld:%02ld:%02ld\n", seconds / 3600,
                     seconds / 60 % 60, seconds % 60);
    return text.v;
}
