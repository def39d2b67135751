/* The edit of path.sh. */
#include <sys/stat.h>
#include <wordexp.h>

#include "base/text.h"
#include "steps/init/edits.h"
#include "steps/init/shell_line.h"

/* A line that only sources a herd.sh. Group 1 is all that precedes the path, and group 3 the path.
 */
#define SOURCES_HERD_SH "^([ \t]*(\\.|source)[ \t]+)([^;&|]*/herd\\.sh[\"']?)([ \t]*)$"

/* Whether the shell text, which may have ~ or variables, names the file. */
static bool names_file(const char *text, const char *file) {
    wordexp_t words;
    struct stat named, wanted;
    if (wordexp(text, &words, WRDE_NOCMD) != 0)
        return false;
    bool same = words.we_wordc == 1 && stat(words.we_wordv[0], &named) == 0 &&
                stat(file, &wanted) == 0 && named.st_dev == wanted.st_dev &&
                named.st_ino == wanted.st_ino;
    wordfree(&words);
    return same;
}

herd_strings herd_edit_path_sh(herd_ctx *cx, herd_strings lines, const char *herd_sh) {
    const char *quoted = herd_shell_quote(cx, herd_sh);
    herd_strings edited = {0};
    bool is_last = false;
    HERD_EACH (line, lines) {
        herd_line_match m;
        bool sources = herd_match_shell_line(cx, *line, SOURCES_HERD_SH, &m);
        *HERD_PUSH(cx, edited) =
            sources && !names_file(m.group[3], herd_sh)
                ? herd_format(cx, "%s%s%s%s", m.group[1], quoted, m.group[4], m.after)
                : *line;
        if (herd_match_shell_line(cx, *line, "[^ \t]", &m))
            is_last = sources;
    }
    if (!is_last)
        *HERD_PUSH(cx, edited) = herd_format(cx, ". %s", quoted);
    return edited;
}
