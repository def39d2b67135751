#include "steps/report/tables.h"

#include <math.h>

#include "steps/report/chart.h"
#include "steps/report/settings.h"

static const char *last_score(herd_ctx *cx, const herd_experiment *r, int set) {
    for (int i = r->logs.iterations.n - 1; i >= 0; i--)
        if (!isnan(r->logs.iterations.v[i].objective[set]))
            return herd_format(cx, "%.4g", r->logs.iterations.v[i].objective[set]);
    return "none";
}

static void add_runs(herd_text *page, herd_experiments all) {
    herd_ctx *cx = page->cx;
    herd_text_printf(page, "<table>\n<tr><th>Run<th>Trainer<th>Iterations<th>Time<th>Frames/s"
                           "<th>Train<th>Validation<th>Bottleneck\n");
    HERD_EACH (r, all) {
        herd_text_printf(page, "<tr><td>%s<td>%s<td>%d<td>%s<td>%.0f<td>%s<td>%s<td>%s\n",
                         herd_html_escape(cx, r->logs.dir), r->logs.by_kaldi ? "Kaldi" : "Herd",
                         r->iterations, herd_show_seconds(cx, r->seconds),
                         r->seconds > 0 ? r->frames / r->seconds : 0,
                         last_score(cx, r, HERD_TRAIN_SET), last_score(cx, r, HERD_VALID_SET),
                         herd_html_escape(cx, r->bottleneck.cause));
    }
    herd_text_printf(page, "</table>\n");
}

static void add_name(herd_text *page, const char *tag, const char *name) {
    herd_text_printf(page, "%s%s", tag, herd_html_escape(page->cx, name));
}

static void add_number(herd_text *page, double value) {
    herd_text_printf(page, "<td>%s",
                     isnan(value) ? "<i>none</i>" : herd_format(page->cx, "%.4g", value));
}

static void add_seconds(herd_text *page, double seconds) {
    herd_text_printf(page, "<td>%s",
                     isnan(seconds) ? "<i>none</i>" : herd_show_seconds(page->cx, seconds));
}

static void add_phases(herd_text *page, herd_experiments all) {
    herd_text_printf(
        page,
        "<h2>Time</h2>\n<table>\n<tr><th>Run<th>Preparation<th>Training<th>Combination<th>Total");
    HERD_EACH (r, all) {
        add_name(page, "\n<tr><td>", r->logs.dir);
        add_seconds(page, r->phases.preparation);
        add_seconds(page, r->seconds);
        add_seconds(page, r->phases.combination);
        add_seconds(page,
                    fmax(r->phases.preparation, 0) + r->seconds + fmax(r->phases.combination, 0));
    }
    herd_text_printf(page, "\n</table>\n");
}

static void add_final_scores(herd_text *page, herd_experiments all) {
    herd_text_printf(page, "<h2>The final model</h2>\n<table>\n<tr><th>Run<th>Train objective"
                           "<th>Validation objective<th>Train accuracy<th>Validation accuracy");
    HERD_EACH (r, all) {
        add_name(page, "\n<tr><td>", r->logs.dir);
        for (int set = 0; set < HERD_SETS; set++)
            add_number(page, r->final.objective[set]);
        for (int set = 0; set < HERD_SETS; set++)
            add_number(page, r->final.accuracy[set]);
    }
    herd_text_printf(page, "\n</table>\n");
}

static void add_decodes(herd_text *page, herd_experiments all) {
    int rows = 0;
    HERD_EACH (r, all)
        HERD_EACH (decode, r->decodes) {
            if (!rows++)
                herd_text_printf(page, "<h2>Decoding</h2>\n<table class='names'>\n<tr><th>Folder"
                                       "<th>Measure<th>Best %%<th>From<th>Time");
            add_name(page, "\n<tr><td>", decode->folder);
            add_name(page, "<td>", decode->measure ? decode->measure : "not scored");
            add_number(page, decode->percent);
            add_name(page, "<td>", decode->file ? decode->file : "");
            add_seconds(page, decode->seconds);
        }
    if (rows)
        herd_text_printf(page, "\n</table>\n");
}

static void add_differences(herd_text *page, herd_experiments all) {
    herd_run_settings settings = herd_differing_settings(page->cx, all);
    herd_text_printf(page, "<h2>Settings that differ</h2>\n");
    if (!settings.n) {
        herd_text_printf(page, "<p>None of those that the folders record.</p>\n");
        return;
    }
    herd_text_printf(page, "<table class='names settings'>\n<tr><th>Setting");
    HERD_EACH (r, all)
        add_name(page, "<th>", r->logs.dir);
    HERD_EACH (setting, settings) {
        add_name(page, "\n<tr><td>", setting->name);
        for (const char **value = setting->values; value < setting->values + all.n; value++)
            if (*value && **value)
                add_name(page, "<td>", *value);
            else
                herd_text_printf(page, "<td><i>%s</i>", *value ? "none" : "not recorded");
    }
    herd_text_printf(page, "\n</table>\n");
}

void herd_report_tables(herd_text *page, herd_experiments all) {
    add_runs(page, all);
    add_phases(page, all);
    add_final_scores(page, all);
    add_decodes(page, all);
    if (all.n > 1)
        add_differences(page, all);
}
