#include "io/scp.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

herd_scp_line herd_read_scp_line(herd_in *in) {
    for (char *line; (line = herd_read_line(in));) {
        char *key = herd_trim(line), *gap = key + strcspn(key, " \t");
        if (*gap) {
            *gap = '\0';
            return (herd_scp_line){key, herd_trim(gap + 1)};
        }
        if (*key)
            herd_fail(in->cx, "%s: the line '%.100s' needs a key and a file name", in->name, key);
    }
    return (herd_scp_line){0};
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const herd_scp_line *)a)->key, ((const herd_scp_line *)b)->key);
}

herd_scp herd_load_scp(herd_ctx *cx, const char *rxfilename) {
    herd_scp scp = {0};
    herd_in *in = herd_in_open_raw(cx, rxfilename);
    for (herd_scp_line line; (line = herd_read_scp_line(in)).key;)
        *HERD_PUSH(cx, scp) = line;
    herd_in_close(in);
    if (scp.v)
        qsort(scp.v, scp.n, sizeof *scp.v, by_key);
    HERD_EACH (line, scp)
        if (line > scp.v && !by_key(line - 1, line))
            herd_fail(cx, "%s: the key %s is listed twice", in->name, line->key);
    return scp;
}

const char *herd_scp_find(const herd_scp *scp, const char *key) {
    const herd_scp_line wanted = {key, NULL};
    const herd_scp_line *line =
        scp->v ? bsearch(&wanted, scp->v, scp->n, sizeof wanted, by_key) : NULL;
    return line ? line->place : NULL;
}
