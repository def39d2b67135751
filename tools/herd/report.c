/* The entry point of `herd report`. */
#include <stdio.h>

#include "base/options.h"
#include "steps/config/shell_utils.h"
#include "steps/report/json.h"
#include "steps/report/page.h"
#include "tools/programs.h"

void herd_main_report(herd_ctx *cx, char **argv) {
    const char *output = "";
    bool json = false;
    herd_strings dirs = {0};
    const herd_opt opts[] = {
        HERD_ABOUT(
            "Writes a web page on experiments of Herd or Kaldi, finished or not: their times,\n"
            "scores, error rates and bottlenecks, and the settings in which they differ."),
        HERD_OPT("json", &json, "write JSON for scripts, and no page"),
        HERD_OPT("output", &output,
                 "where to write; by default report.html, or standard output for JSON"),
        HERD_ARG_LIST("dir", &dirs, "experiments' folders, each with its log folder"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_experiments all = herd_experiments_read(cx, dirs);
    if (herd_error(cx))
        return;
    if (!*output)
        output = json ? "-" : "report.html";
    herd_put_file(cx, output, json ? herd_report_json(cx, all) : herd_report_page(cx, all));
    if (json || herd_error(cx))
        return;
    HERD_EACH (run, all)
        printf("%s: %s\n", run->logs.dir, run->bottleneck.advice);
    printf("The page is %s\n", output);
}
