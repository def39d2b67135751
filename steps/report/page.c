#include "steps/report/page.h"

#include "steps/report/chart.h"
#include "steps/report/tables.h"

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
    ".names th,.names td{overflow-wrap:anywhere}.settings{table-layout:fixed}\n"
    ".settings th,.settings td{text-align:left;vertical-align:top}i{color:#777}\n"
    "svg{width:100%}text{font-size:12px;fill:#555}.grid{stroke:#e5e5e5}\n"
    ".time{shape-rendering:crispEdges}\n"
    "polyline{fill:none;stroke-width:2;stroke-linejoin:round}\n"
    ".key{margin:0;font-size:13px}.key span{margin-right:1.4em;display:inline-block}\n"
    ".key i{display:inline-block;width:22px;margin-right:.4em;vertical-align:middle}\n"
    "</style>\n<h1>Herd report</h1>\n";

static void add_scores(herd_text *page, herd_experiments all, bool accuracy) {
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

static void add_speeds(herd_text *page, herd_experiments all) {
    herd_curves curves = {0};
    HERD_EACH (r, all)
        *HERD_PUSH(page->cx, curves) = (herd_curve){.name = r->logs.dir,
                                                    .colour = (int)(r - all.v),
                                                    .v = r->speeds,
                                                    .n = r->logs.iterations.n};
    herd_chart_curves(page, "Frames per second", curves, true);
}

static void add_timeline(herd_text *page, const herd_experiment *r) {
    herd_text_printf(page, "<h2>Where the time of %s went</h2>\n<p class='advice'>%s%s</p>\n",
                     herd_html_escape(page->cx, r->logs.dir),
                     herd_html_escape(page->cx, r->bottleneck.advice),
                     r->logs.by_kaldi ? " Kaldi's logs count whole seconds, and do not tell "
                                        "computing from starting or from waiting for input."
                                      : "");
    herd_chart_timeline(page, r->logs.intervals);
    herd_chart_shares(page, r->bottleneck.shares);
}

const char *herd_report_page(herd_ctx *cx, herd_experiments all) {
    herd_text page = herd_text_new(cx);
    herd_text_printf(&page, "%s", head);
    herd_report_tables(&page, all);
    HERD_EACH (r, all)
        add_timeline(&page, r);
    add_scores(&page, all, false);
    add_scores(&page, all, true);
    add_speeds(&page, all);
    herd_text_printf(&page, "</html>\n");
    return page.v;
}
