/* The edit of .queue/machines. */
#include <string.h>
#include <strings.h>

#include "cmd/machines.h"
#include "steps/init/edits.h"

/* The `user@host:port` that a line starts with, or "" for a comment or a blank line. */
static const char *address_in(herd_ctx *cx, const char *line) {
    line += strspn(line, " \t");
    return herd_strndup(cx, line, strcspn(line, " \t#"));
}

static int find(herd_ctx *cx, herd_strings lines, const char *address) {
    for (int i = 0; i < lines.n; i++)
        if (!strcasecmp(address_in(cx, lines.v[i]), address))
            return i;
    return -1;
}

static void check_pc(herd_ctx *cx, const char *pc) {
    herd_ctx *attempt = herd_ctx_apart(cx);
    if (herd_machines_parse(attempt, pc).n == 1)
        return;
    const char *cause = herd_error(attempt) ? herd_error(attempt) : "it has several lines";
    const char *place = "line 1: ";
    herd_fail(cx, "'%s' is neither a PC nor a script: %s", pc,
              cause + (strncmp(cause, place, strlen(place)) ? 0 : strlen(place)));
}

herd_strings herd_edit_machines(herd_ctx *cx, herd_strings lines, herd_strings pcs) {
    herd_strings edited = {0};
    HERD_EACH (line, lines) {
        const char *address = address_in(cx, *line);
        bool stays = !*address || find(cx, pcs, address) >= 0;
        *HERD_PUSH(cx, edited) = stays ? *line : herd_format(cx, "# %s", *line);
    }
    HERD_EACH (pc, pcs) {
        check_pc(cx, *pc);
        const char *address = address_in(cx, *pc);
        int at = find(cx, edited, address);
        if (at < 0)
            *HERD_PUSH(cx, edited) = *pc;
        else if (strcmp(address, *pc))
            edited.v[at] = *pc;
    }
    return edited;
}
