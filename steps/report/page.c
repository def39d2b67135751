#include "steps/report/page.h"

#include <math.h>

#include "steps/report/chart.h"
#include "steps/report/logs.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n<title>Herd report</title>\n<style>\n"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:920px;margin:2em auto;padding:0 1em;"
    "color:#222;background:#fff;overflow-wrap:anywhere}\n"
    "h2{font-size:1.1em;margin:1.8em 0 .4em}\n"
    "table{border-collapse:collapse;width:100%}\n"
    "th,td{padding:.3em .5em;border-bottom:1px solid #ddd;text-align:right}\n"
    "th,td+td{overflow-wrap:normal}th:first-child,td:first-child{text-align:left}\n"
    "svg{width:100%}text{font-size:12px;fill:#555}.grid{stroke:#e5e5e5}\n"
    ".time{shape-rendering:crispEdges}\n"
    "polyline{fill:none;stroke-width:2;stroke-linejoin:round}\n"
    ".key{margin:0;font-size:13px}.key span{margin-right:1.4em;display:inline-block}\n"
    ".key i{display:inline-block;width:22px;margin-right:.4em;vertical-align:middle}\n"
    "</style>\n<h1>Herd report</h1>\n";

typedef struct {
    herd_run_logs logs;
    herd_bottleneck bottleneck;
    double seconds, frames;
    double *speeds; /* Frames a second in each iteration, timed from the previous one's end. */
} run;

typedef HERD_LIST(run) runs;

static run read_run(herd_ctx *cx, const char *dir) {
    run r = {.logs = herd_run_logs_read(cx, dir)};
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
        r.frames += frames;
        r.seconds += fmax(seconds, 0);
        before = fmax(before, ends[i]);
    }
    return r;
}

static const char *last_score(herd_ctx *cx, const run *r, int set) {
    for (int i = r->logs.iterations.n - 1; i >= 0; i--)
        if (!isnan(r->logs.iterations.v[i].objective[set]))
            return herd_format(cx, "%.4g", r->logs.iterations.v[i].objective[set]);
    return "none";
}

static void add_table(herd_text *page, runs all) {
    herd_ctx *cx = page->cx;
    herd_text_printf(page, "<table>\n<tr><th>Run<th>Trainer<th>Iterations<th>Time<th>Frames/s"
                           "<th>Train<th>Validation<th>Bottleneck\n");
    HERD_EACH (r, all) {
        int iterations = 0;
        HERD_EACH (it, r->logs.iterations)
            iterations += it->jobs > 0;
        herd_text_printf(page, "<tr><td>%s<td>%s<td>%d<td>%s<td>%.0f<td>%s<td>%s<td>%s\n",
                         herd_html_escape(cx, r->logs.dir), r->logs.by_kaldi ? "Kaldi" : "Herd",
                         iterations, herd_show_seconds(cx, r->seconds),
                         r->seconds > 0 ? r->frames / r->seconds : 0,
                         last_score(cx, r, HERD_TRAIN_SET), last_score(cx, r, HERD_VALID_SET),
                         herd_html_escape(cx, r->bottleneck.cause));
    }
    herd_text_printf(page, "</table>\n");
}

static void add_scores(herd_text *page, runs all, bool accuracy) {
    herd_ctx *cx = page->cx;
    herd_curves curves = {0};
    HERD_EACH (r, all)
        for (int set = 0; set < HERD_SETS; set++) {
            double *values = HERD_NEW(cx, double, r->logs.iterations.n), *v = values;
            HERD_EACH (it, r->logs.iterations)
                *v++ = accuracy ? it->accuracy[set] : it->objective[set];
            bool valid = set == HERD_VALID_SET;
            *HERD_PUSH(cx, curves) = (herd_curve){
                .name = herd_format(cx, "%s, %s", r->logs.dir, valid ? "validation" : "train"),
                .colour = (int)(r - all.v),
                .dashed = valid,
                .v = values,
                .n = r->logs.iterations.n};
        }
    herd_chart_curves(page, accuracy ? "Accuracy" : "Objective", curves, false);
}

static void add_speeds(herd_text *page, runs all) {
    herd_curves curves = {0};
    HERD_EACH (r, all)
        *HERD_PUSH(page->cx, curves) = (herd_curve){.name = r->logs.dir,
                                                    .colour = (int)(r - all.v),
                                                    .v = r->speeds,
                                                    .n = r->logs.iterations.n};
    herd_chart_curves(page, "Frames per second", curves, true);
}

static void add_timeline(herd_text *page, const run *r) {
    herd_text_printf(page, "<h2>Where the time of %s went</h2>\n<p class='advice'>%s%s</p>\n",
                     herd_html_escape(page->cx, r->logs.dir),
                     herd_html_escape(page->cx, r->bottleneck.advice),
                     r->logs.by_kaldi ? " Kaldi's logs count whole seconds, and do not tell "
                                        "computing from starting or from waiting for input."
                                      : "");
    herd_chart_timeline(page, r->logs.intervals);
    herd_chart_shares(page, r->bottleneck.shares);
}

herd_report herd_report_runs(herd_ctx *cx, herd_strings dirs) {
    runs all = {0};
    HERD_EACH (dir, dirs)
        *HERD_PUSH(cx, all) = read_run(cx, *dir);
    herd_report report = {.html = ""};
    if (herd_error(cx))
        return report;
    herd_text page = herd_text_new(cx);
    herd_text_printf(&page, "%s", head);
    add_table(&page, all);
    HERD_EACH (r, all) {
        add_timeline(&page, r);
        *HERD_PUSH(cx, report.advice) = r->bottleneck.advice;
    }
    add_scores(&page, all, false);
    add_scores(&page, all, true);
    add_speeds(&page, all);
    herd_text_printf(&page, "</html>\n");
    report.html = page.v;
    return report;
}
