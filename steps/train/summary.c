#include "steps/train/summary.h"

#include "steps/config/shell_utils.h"
#include "steps/report/logs.h"

void herd_write_summary(herd_ctx *cx, const herd_train_options *opt) {
    bool chain = opt->driver == HERD_CHAIN;
    const char *path =
        herd_format(cx, "%s/accuracy%s.report", opt->dir,
                    opt->driver == HERD_RAW_DNN && !opt->standalone ? ".output" : "");
    herd_run_logs history = herd_run_logs_read(cx, opt->dir);
    herd_put_file(cx, path, herd_accuracy_report(cx, &history, chain));
    const char *script = chain ? "steps/info/chain_dir_info.pl" : "steps/info/nnet3_dir_info.pl";
    /* The script only prints a line on the logs, and dies if one is damaged. */
    if (!opt->standalone && herd_exists(script))
        herd_shell(cx, "%s %s || true", script, opt->dir);
    if (*opt->email)
        herd_shell(cx, "mail -s %s %s <%s || true", herd_format(cx, "%s is trained", opt->dir),
                   opt->email, path);
}
