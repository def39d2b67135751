/* Matching a pattern in one line of a shell script. */
#ifndef HERD_STEPS_INIT_SHELL_LINE_H
#define HERD_STEPS_INIT_SHELL_LINE_H

#include "base/ctx.h"

enum { HERD_MOST_GROUPS = 12 };

/* A line around a match: before + group[0] + after. A group that took no part is "". */
typedef struct {
    const char *before, *group[HERD_MOST_GROUPS], *after;
} herd_line_match;

/* Finds the first match of a POSIX extended regular expression that lies before any comment. */
bool herd_match_shell_line(herd_ctx *cx, const char *line, const char *pattern, herd_line_match *m);

#endif
