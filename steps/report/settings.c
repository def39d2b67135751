#include "steps/report/settings.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "cmd/request.h"
#include "steps/report/log_file.h"
#include "steps/train/state_file.h"

#define LAYER "layer "

typedef struct {
    herd_ctx *cx;
    herd_run_settings settings;
    int runs, run; /* Their number, and the one that is being read. */
    const char *dir;
} table;

/* A path inside the run's own folder is no difference, and neither is 2.0 beside 2. */
static const char *normalised(const table *t, const char *value) {
    herd_ctx *cx = t->cx;
    size_t length = strlen(value);
    double number;
    if (length > 1 && *value == '"' && value[length - 1] == '"')
        value = herd_strndup(cx, value + 1, length - 2);
    if (herd_parse_double(value, &number))
        return herd_format(cx, "%.10g", number);
    const char *own = herd_format(cx, "%s%s", t->dir, strrchr(t->dir, 0)[-1] == '/' ? "" : "/");
    return herd_replace_name(cx, value, own, "DIR/");
}

static void put(table *t, const char *name, const char *value) {
    herd_run_setting *row = NULL;
    HERD_EACH (known, t->settings)
        row = strcmp(known->name, name) ? row : known;
    if (!row)
        *(row = HERD_PUSH(t->cx, t->settings)) =
            (herd_run_setting){name, HERD_NEW(t->cx, const char *, t->runs)};
    row->values[t->run] = normalised(t, value);
}

/* The word after `key` in a job's log. */
static void put_from_log(table *t, const char *name, const char *log, const char *key) {
    const char *at = strstr(log, key);
    if (at)
        put(t, name, herd_strndup(t->cx, at + strlen(key), strcspn(at + strlen(key), " \n\"")));
}

static const char *job_log(const table *t, int iteration) {
    return herd_read_log_file(t->cx,
                              herd_format(t->cx, "%s/log/train.%d.1.log", t->dir, iteration));
}

static void put_iteration(table *t, const char *which, const herd_run_logs *logs, int iteration) {
    herd_ctx *cx = t->cx;
    const char *log = job_log(t, iteration);
    double rate =
        herd_number_after(log, strstr(log, "# herd train") ? " at rate " : "--learning-rate=");
    put(t, herd_format(cx, "jobs of the %s iteration", which),
        herd_format(cx, "%d", logs->iterations.v[iteration].jobs));
    if (isfinite(rate))
        put(t, herd_format(cx, "learning rate of the %s iteration", which),
            herd_format(cx, "%.4g", rate));
}

/* The drivers halve the minibatch and lower max-change in iteration 0, so the last one is read. */
static void read_logs(table *t, const herd_experiment *run) {
    static const char *const flags[][2] = {
        {"--trainer.max-param-change", " --max-param-change="},
        {"--trainer.optimization.momentum", " --momentum="},
        {"--trainer.optimization.backstitch-training-interval", " --backstitch-training-interval="},
        {"--chain.xent-regularize", " --xent-regularize="},
        {"--chain.l2-regularize", " --l2-regularize="},
        {"--chain.leaky-hmm-coefficient", " --leaky-hmm-coefficient="},
    };
    int last = run->logs.iterations.n - 1;
    while (last > 0 && !run->logs.iterations.v[last].jobs)
        last--;
    put(t, "iterations", herd_format(t->cx, "%d", run->iterations));
    if (run->logs.iterations.v->jobs)
        put_iteration(t, "first", &run->logs, 0);
    put_iteration(t, "last", &run->logs, last);
    const char *log = last ? job_log(t, last) : "";
    put_from_log(t, "minibatch size", log, "--minibatch-size=");
    for (int i = 0; i < HERD_LEN(flags); i++)
        put_from_log(t, flags[i][0], log, flags[i][1]);
}

/* herd.run lists these flags under another name too. */
#define ALIASES \
    "--trainer.@(?(rnn.)num-chunk-per-minibatch|max-models-combine|max-objective-evaluations)=*"

/* A damaged herd.run gives what can be read of it. */
static void read_flags(table *t) {
    herd_state_file file =
        herd_state_file_read(herd_ctx_apart(t->cx), herd_format(t->cx, "%s/herd.run", t->dir));
    HERD_EACH (line, file.settings) {
        const char *equals = strchr(*line, '=');
        if (equals && !strncmp(*line, "--", 2) && fnmatch(ALIASES, *line, FNM_EXTMATCH) != 0)
            put(t, herd_strndup(t->cx, *line, equals - *line), equals + 1);
    }
}

/* Returns whether the run has an xconfig. */
static bool read_layers(table *t) {
    herd_ctx *cx = t->cx;
    const char *text =
        herd_read_log_file(cx, herd_format(cx, "%s/configs/network.xconfig", t->dir));
    herd_strings lines = herd_clean_lines(cx, text);
    HERD_EACH (line, lines) {
        herd_strings words = herd_split(cx, *line, " \t");
        herd_text rest = herd_text_new(cx);
        const char *name = NULL;
        HERD_EACH (word, words)
            if (!strncmp(*word, "name=", strlen("name=")))
                name = *word + strlen("name=");
            else if (**word)
                herd_text_printf(&rest, "%s%s", rest.n ? " " : "", *word);
        if (name)
            put(t, herd_format(cx, LAYER "%s", name), rest.v);
    }
    return *text;
}

static bool differs(const herd_run_setting *row, int runs) {
    const char *first = NULL;
    for (int i = 0; i < runs; i++) {
        first = first ? first : row->values[i];
        if (row->values[i] && strcmp(first, row->values[i]))
            return true;
    }
    return false;
}

herd_run_settings herd_differing_settings(herd_ctx *cx, herd_experiments all) {
    table t = {.cx = cx, .runs = all.n};
    bool *has_layers = HERD_NEW(cx, bool, all.n);
    for (; t.run < all.n; t.run++) {
        t.dir = all.v[t.run].logs.dir;
        read_logs(&t, &all.v[t.run]);
        read_flags(&t);
        has_layers[t.run] = read_layers(&t);
    }
    herd_run_settings differing = {0};
    HERD_EACH (row, t.settings) {
        for (int i = 0; i < all.n && !strncmp(row->name, LAYER, strlen(LAYER)); i++)
            if (has_layers[i] && !row->values[i])
                row->values[i] = "";
        if (differs(row, all.n))
            *HERD_PUSH(cx, differing) = *row;
    }
    return differing;
}
