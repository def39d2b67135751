#include "steps/config/runners.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cmd/cluster_status.h"
#include "cmd/machines.h"
#include "os/process.h"

/* Prints `name=value` for each variable and then END, or what bash finds wrong with the file. The
 * caller's shell may hold variables from another cmd.sh, so those are unset first. */
static const char script[] =
    "bash -n cmd.sh 2>&1 || exit\n"
    "for name in $(compgen -v); do [[ _$name != *_cmd ]] || unset \"$name\"; done\n"
    ". ./cmd.sh >/dev/null 2>&1\n"
    "set +eu; unset IFS\n"
    "for name in $(compgen -v); do\n"
    "  [[ _$name != *_cmd ]] || printf '%s=%s\\n' \"$name\" \"${!name//$'\\n'/ }\"\n"
    "done\n"
    "printf END";

static bool is_one_of(const char *word, const char *const *list) {
    while (*list && strcmp(*list, word))
        list++;
    return *list;
}

bool herd_runner_variable_trains(const char *name) {
    return is_one_of(
        name, (const char *[]){"cmd", "train_cmd", "decode_cmd", "cuda_cmd", "gpu_cmd", NULL});
}

static herd_runner_variable parse_variable(herd_ctx *cx, const char *name, const char *value) {
    static const char *const kaldis[] = {"run.pl", "queue.pl", "slurm.pl",
                                         "pbs.pl", "ssh.pl",   NULL};
    const char *machines;
    herd_runner_variable v = {.name = name,
                              .value = value,
                              .runner = -1,
                              .options = 1,
                              .is_herd = herd_cmd_is_runner(cx, value, &machines)};
    herd_strings words = herd_split(cx, value, " \t");
    HERD_EACH (word, words)
        if (**word)
            *HERD_PUSH(cx, v.words) = *word;
    for (int i = 0; i < v.words.n && v.runner < 0; i++) {
        const char *program = basename(v.words.v[i]);
        bool herd_run = v.is_herd && !strcmp(program, "herd");
        if (herd_run || is_one_of(program, kaldis)) {
            v.runner = i;
            v.options = i + 1 + herd_run;
        }
    }
    return v;
}

herd_runner_variables herd_read_cmd_sh(herd_ctx *cx) {
    herd_runner_variables found = {0};
    const char *text = herd_read_text_file(cx, "cmd.sh");
    if (strchr(text, '\r') || !strncmp(text, "\xef\xbb\xbf", 3))
        herd_fail(cx, "cmd.sh has Windows line ends or a byte-order mark, which bash misreads");
    if (herd_error(cx))
        return found;
    herd_strings lines = herd_split(cx, herd_output_of(cx, script, NULL), "\n");
    if (strcmp(lines.v[--lines.n], "END")) {
        herd_fail(cx, "%s", lines.n ? lines.v[0] : "cmd.sh exits before its end");
        return found;
    }
    HERD_EACH (line, lines) {
        char *value = herd_strdup(cx, *line), *name = strsep(&value, "=");
        herd_runner_variable v = parse_variable(cx, name, value ? value : "");
        if (v.runner >= 0 || herd_runner_variable_trains(name) || !strcmp(name, "mkgraph_cmd"))
            *HERD_PUSH(cx, found) = v;
    }
    return found;
}

herd_cmd_request herd_runner_variable_request(herd_ctx *cx, const herd_runner_variable *v) {
    static const char log[] = "job.log";
    herd_strings words = {0};
    for (int i = v->options; i < v->words.n; i++)
        *HERD_PUSH(cx, words) = v->words.v[i];
    *HERD_PUSH(cx, words) = log;
    *HERD_PUSH(cx, words) = "true";
    *HERD_PUSH(cx, words) = "";
    *HERD_PUSH(cx, words) = NULL;
    herd_cmd_request request = herd_cmd_request_parse(cx, (char **)words.v);
    if (!herd_error(cx) && request.log != log)
        herd_fail(cx, "an option lacks its value, or a word belongs to no option");
    return request;
}

void herd_warn_if_machines_unused(herd_ctx *cx, const char *cmd) {
    const char *own, *machines = herd_machines_path(NULL);
    if (machines && !herd_cmd_is_runner(cx, cmd, &own))
        HERD_WARN("--cmd is '%s', which will not use the PCs of %s. Make it \"herd run\"; "
                  "`herd init` does that in cmd.sh",
                  cmd, machines);
}
