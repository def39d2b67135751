/* The entry point of `herd report`. */
#include <stdio.h>

#include "base/options.h"
#include "steps/config/shell_utils.h"
#include "steps/report/page.h"
#include "tools/programs.h"

void herd_main_report(herd_ctx *cx, char **argv) {
    const char *output = "report.html";
    herd_strings dirs = {0};
    const herd_opt opts[] = {
        HERD_ABOUT("Writes a web page on runs of Herd or Kaldi, finished or not, and names each "
                   "one's bottleneck."),
        HERD_OPT("output", &output, "where to write the page"),
        HERD_ARG_LIST("dir", &dirs, "experiments' folders, each with its log folder"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_report report = herd_report_runs(cx, dirs);
    herd_put_file(cx, output, report.html);
    if (herd_error(cx))
        return;
    for (int i = 0; i < dirs.n; i++)
        printf("%s: %s\n", dirs.v[i], report.advice.v[i]);
    printf("The page is %s\n", output);
}
