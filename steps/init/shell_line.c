#include "steps/init/shell_line.h"

#include <ctype.h>
#include <regex.h>

static size_t length_before_comment(const char *line) {
    size_t at = 0;
    for (char quote = 0; line[at]; at++)
        if (quote)
            quote = line[at] == quote ? '\0' : quote;
        else if (line[at] == '"' || line[at] == '\'')
            quote = line[at];
        else if (line[at] == '#' && (!at || isblank((unsigned char)line[at - 1])))
            break;
    return at;
}

bool herd_match_shell_line(herd_ctx *cx, const char *line, const char *pattern,
                           herd_line_match *m) {
    regex_t regex;
    regmatch_t spans[HERD_MOST_GROUPS];
    if (regcomp(&regex, pattern, REG_EXTENDED) != 0) {
        herd_fail(cx, "cannot compile the pattern %s", pattern);
        return false;
    }
    const char *code = herd_strndup(cx, line, length_before_comment(line));
    bool found = regexec(&regex, code, HERD_MOST_GROUPS, spans, 0) == 0;
    regfree(&regex);
    if (!found)
        return false;
    m->before = herd_strndup(cx, line, spans[0].rm_so);
    m->after = line + spans[0].rm_eo;
    for (int i = 0; i < HERD_MOST_GROUPS; i++)
        m->group[i] = spans[i].rm_so < 0 ? ""
                                         : herd_strndup(cx, line + spans[i].rm_so,
                                                        spans[i].rm_eo - spans[i].rm_so);
    return true;
}
