/* The edit that makes a recipe's script call herd train. */
#include <string.h>

#include "steps/init/edits.h"
#include "steps/init/shell_line.h"

/* A driver where a command starts, so not in a message or a test, perhaps behind its interpreter.
 */
#define CALLS_DRIVER \
    "((^|[;&|({])[ \t]*((if|then|else|do|time|!)[ \t]+)*)" \
    "([^ \t]*python[0-9.]*[ \t]+(-u[ \t]+)?)?([^ \t\"';&|(=]*/)?" \
    "steps/nnet3/(chain/train|chain/e2e/train_e2e|train_(raw_)?[dr]nn)\\.py($|[ \t\\])"
enum { LEAD = 1, DRIVER = 8, END = 10 };

static const char *command_for(const char *driver) {
    static const char *const commands[][2] = {{"train_dnn", "dnn"},
                                              {"train_rnn", "rnn"},
                                              {"train_raw_dnn", "raw-dnn"},
                                              {"train_raw_rnn", "raw-rnn"},
                                              {"chain/e2e/train_e2e", "e2e"}};
    for (int i = 0; i < HERD_LEN(commands); i++)
        if (!strcmp(driver, commands[i][0]))
            return commands[i][1];
    return "chain";
}

herd_strings herd_edit_recipe_script(herd_ctx *cx, herd_strings lines) {
    herd_strings edited = {0};
    int calls = 0;
    HERD_EACH (old, lines) {
        const char *line = *old;
        for (herd_line_match m; herd_match_shell_line(cx, line, CALLS_DRIVER, &m); calls++)
            line = herd_format(cx, "%s%sherd train %s%s%s", m.before, m.group[LEAD],
                               command_for(m.group[DRIVER]), m.group[END], m.after);
        *HERD_PUSH(cx, edited) = line;
    }
    if (!calls)
        herd_fail(cx, "it calls none of the drivers that herd train replaces, which are "
                      "chain/train.py, chain/e2e/train_e2e.py and train_*.py in steps/nnet3. Name "
                      "the script that "
                      "calls one, or leave it out: it will run on Herd's programs as it is");
    return edited;
}
