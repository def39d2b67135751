/* Tells from a config's text alone whether its network is recurrent. */
#include <string.h>

#include "model/config.h"
#include "model/config_line.h"

typedef struct {
    const char *name;
    herd_strings words; /* The words of its input descriptor. */
    enum { UNSEEN, OPEN, CLOSED } state;
} node;

typedef HERD_LIST(node) nodes;

static bool leads_back(nodes all, node *from) {
    if (from->state != UNSEEN)
        return from->state == OPEN;
    from->state = OPEN;
    HERD_EACH (word, from->words)
        HERD_EACH (to, all)
            if (to != from && !strcmp(to->name, *word) && leads_back(all, to))
                return true;
    from->state = CLOSED;
    return false;
}

/* A node that reads no input names itself, which is no recurrence unless it is IfDefined. */
bool herd_config_recurs(herd_ctx *parent, const char *text) {
    herd_ctx *cx = herd_ctx_new(NULL); /* Mistakes are left for whoever builds the network. */
    herd_lines lines = {0};
    nodes all = {0};
    bool recurs = false;
    herd_lines_parse(cx, &lines, herd_error(parent) ? "" : text, "");
    HERD_EACH (line, lines) {
        const char *input = herd_line_text(line, "input", herd_line_text(line, "input-node", NULL));
        if (!input)
            continue;
        node *added = HERD_PUSH(cx, all);
        *added = (node){herd_line_text(line, "name", ""), herd_split(cx, input, "(), \t"), UNSEEN};
        bool optional = strstr(input, "IfDefined") || strstr(input, "Failover");
        HERD_EACH (word, added->words)
            recurs |= optional && !strcmp(*word, added->name);
    }
    for (int i = 0; i < all.n && !recurs; i++)
        recurs = leads_back(all, &all.v[i]);
    herd_ctx_free(cx);
    return recurs;
}
