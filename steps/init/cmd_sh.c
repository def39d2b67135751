/* The edits of cmd.sh. */
#include <string.h>

#include "base/text.h"
#include "os/file.h"
#include "steps/config/runners.h"
#include "steps/init/edits.h"
#include "steps/init/shell_line.h"

#define FOLDER "([^ \t\"'=;]*/)?"
/* An assignment whose value starts with one of Kaldi's runners, perhaps behind retry.pl. */
#define ASSIGNS_RUNNER \
    "((^|[ \t;&|(])[A-Za-z_][A-Za-z0-9_]*=)([\"']?)" \
    "(" FOLDER "retry\\.pl( +--num-tries +[0-9]+)? +)?" FOLDER \
    "(run|queue|slurm|pbs|ssh)\\.pl($|[ \t\"';])"
enum { NAME = 1, QUOTE = 3, WRAPPER = 4, END = 9 };

herd_strings herd_edit_cmd_sh(herd_ctx *cx, herd_strings lines) {
    herd_strings edited = {0};
    HERD_EACH (old, lines) {
        const char *line = *old;
        for (herd_line_match m; herd_match_shell_line(cx, line, ASSIGNS_RUNNER, &m);)
            line = herd_format(cx, "%s%s%s%s%s%s%s", m.before, m.group[NAME], m.group[QUOTE],
                               m.group[WRAPPER], *m.group[QUOTE] ? "herd run" : "\"herd run\"",
                               m.group[END], m.after);
        *HERD_PUSH(cx, edited) = line;
    }
    return edited;
}

/* `herd run` with the variable's options. Words that belong to no option are dropped, and so is a
 * --config whose file is missing: either would fail every call. */
static const char *as_herd_run(herd_ctx *cx, const herd_runner_variable *v) {
    herd_text text = herd_text_new(cx);
    herd_text_printf(&text, "herd run");
    for (int i = v->options; i < v->words.n; i++) {
        const char **word = &v->words.v[i];
        if (**word != '-')
            continue;
        int values = !strcmp(*word, "-pe") ? 2 : strcmp(*word, "-V") && !strchr(*word, '=');
        i += values;
        if (i >= v->words.n || (!strcmp(*word, "--config") && !herd_exists(word[1])))
            continue;
        for (int j = 0; j <= values; j++)
            herd_text_printf(&text, " %s", word[j]);
    }
    return text.v;
}

static bool is_valid_herd_run(herd_ctx *cx, const herd_runner_variable *v) {
    herd_ctx *attempt = herd_ctx_apart(cx);
    herd_runner_variable_request(attempt, v);
    return v->is_herd && !herd_error(attempt);
}

herd_strings herd_complete_cmd_sh(herd_ctx *cx, herd_strings lines) {
    herd_strings edited = {0};
    HERD_EACH (line, lines)
        *HERD_PUSH(cx, edited) = *line;
    herd_runner_variables variables = lines.n ? herd_read_cmd_sh(cx) : (herd_runner_variables){0};
    if (!variables.n) {
        *HERD_PUSH(cx, edited) = "export train_cmd=\"herd run\"";
        *HERD_PUSH(cx, edited) = "export decode_cmd=\"herd run\"";
    }
    HERD_EACH (v, variables) {
        const char *value = as_herd_run(cx, v);
        if (!is_valid_herd_run(cx, v) && strcmp(value, v->value))
            *HERD_PUSH(cx, edited) =
                herd_format(cx, "export %s=%s", v->name, herd_shell_quote(cx, value));
    }
    return edited;
}
