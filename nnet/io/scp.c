#include "io/scp.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

herd_script_line herd_read_script_line(herd_in *in) {
    for (char *line; (line = herd_read_line(in));) {
        char *key = herd_trim(line), *gap = key + strcspn(key, " \t");
        if (*gap) {
            *gap = '\0';
            return (herd_script_line){key, herd_trim(gap + 1)};
        }
        if (*key)
            herd_fail(in->cx, "%s: the line '%.100s' needs a key and a file name", in->name, key);
    }
    return (herd_script_line){0};
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const herd_script_line *)a)->key, ((const herd_script_line *)b)->key);
}

herd_script herd_load_script(herd_ctx *cx, const char *rxfilename) {
    herd_script script = {0};
    herd_in *in = herd_in_open_raw(cx, rxfilename);
    for (herd_script_line line; (line = herd_read_script_line(in)).key;)
        *HERD_PUSH(cx, script) = line;
    herd_in_close(in);
    if (script.v)
        qsort(script.v, script.n, sizeof *script.v, by_key);
    HERD_EACH (line, script)
        if (line > script.v && !by_key(line - 1, line))
            herd_fail(cx, "%s: the key %s is listed twice", in->name, line->key);
    return script;
}

const char *herd_script_find(const herd_script *script, const char *key) {
    const herd_script_line wanted = {key, NULL};
    const herd_script_line *line =
        script->v ? bsearch(&wanted, script->v, script->n, sizeof wanted, by_key) : NULL;
    return line ? line->place : NULL;
}
