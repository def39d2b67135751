#include "steps/report/json.h"

#include "base/json.h"
#include "base/text.h"
#include "steps/report/settings.h"

/* Starts a member or an element, with a comma unless it is the first. */
static void start(herd_text *out, const char *key) {
    char last = out->v[out->n - 1];
    herd_text_printf(out, "%s", last == '{' || last == '[' ? "" : ", ");
    if (key)
        herd_text_printf(out, "%s: ", herd_json_string(out->cx, key));
}

static void put(herd_text *out, const char *key, const char *json) {
    start(out, key);
    herd_text_printf(out, "%s", json);
}

static void put_text(herd_text *out, const char *key, const char *text) {
    put(out, key, herd_json_string(out->cx, text));
}

static void put_number(herd_text *out, const char *key, double value) {
    put(out, key, herd_json_number(out->cx, value));
}

static void end(herd_text *out, const char *brackets) {
    herd_text_printf(out, "%s", brackets);
}

static void put_scores(herd_text *out, const herd_iteration_log *scores) {
    put_number(out, "train_objective", scores->objective[HERD_TRAIN_SET]);
    put_number(out, "valid_objective", scores->objective[HERD_VALID_SET]);
    put_number(out, "train_accuracy", scores->accuracy[HERD_TRAIN_SET]);
    put_number(out, "valid_accuracy", scores->accuracy[HERD_VALID_SET]);
}

static void put_bottleneck(herd_text *out, const herd_bottleneck *bottleneck) {
    put(out, "bottleneck", "{");
    put_text(out, "cause", bottleneck->cause);
    put_text(out, "advice", bottleneck->advice);
    put(out, "shares", "{");
    for (int a = 0; a < HERD_ACTIVITIES; a++)
        put_number(out, herd_activity_names[a], bottleneck->shares[a]);
    end(out, "}}");
}

static void put_decodes(herd_text *out, herd_decodes decodes) {
    put(out, "decodes", "[");
    HERD_EACH (decode, decodes) {
        put(out, NULL, "\n  {");
        put_text(out, "folder", decode->folder);
        put_text(out, "measure", decode->measure);
        put_number(out, "percent", decode->percent);
        put_text(out, "file", decode->file);
        put_number(out, "seconds", decode->seconds);
        end(out, "}");
    }
    end(out, "]");
}

static void put_curve(herd_text *out, const herd_experiment *run) {
    put(out, "curve", "[");
    for (int i = 0; i < run->logs.iterations.n; i++) {
        put(out, NULL, "\n  {");
        put_number(out, "iteration", i);
        put_number(out, "jobs", run->logs.iterations.v[i].jobs);
        put_number(out, "frames_per_second", run->speeds[i]);
        put_scores(out, &run->logs.iterations.v[i]);
        end(out, "}");
    }
    end(out, "]");
}

static void put_run(herd_text *out, const herd_experiment *run) {
    put(out, NULL, "\n {");
    put_text(out, "dir", run->logs.dir);
    put_text(out, "trainer", run->logs.by_kaldi ? "Kaldi" : "Herd");
    put_number(out, "iterations", run->iterations);
    put_number(out, "frames", run->frames);
    put(out, "seconds", "{");
    put_number(out, "preparation", run->phases.preparation);
    put_number(out, "training", run->seconds);
    put_number(out, "combination", run->phases.combination);
    end(out, "}");
    put(out, "final", "{");
    put_scores(out, &run->final);
    end(out, "}");
    put_bottleneck(out, &run->bottleneck);
    put_decodes(out, run->decodes);
    put_curve(out, run);
    end(out, "}");
}

const char *herd_report_json(herd_ctx *cx, herd_experiments all) {
    herd_text out = herd_text_new(cx);
    herd_text_printf(&out, "{\"version\": 1, \"runs\": [");
    HERD_EACH (run, all)
        put_run(&out, run);
    herd_text_printf(&out, "],\n\"differences\": {");
    herd_run_settings settings = herd_differing_settings(cx, all);
    HERD_EACH (setting, settings) {
        put(&out, setting->name, "[");
        for (int i = 0; i < all.n; i++)
            put_text(&out, NULL, setting->values[i]);
        end(&out, "]");
    }
    end(&out, "}}\n");
    return out.v;
}
