#include "egs/pipeline.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "io/specifier.h"

/* Consumes a word; NULL if a shell would do more to it than remove its quotes. */
static char *read_word(herd_ctx *cx, const char **at) {
    herd_text word = herd_text_new(cx);
    for (const char *c; *(c = *at) && !strchr(" \t|", *c);) {
        if (*c == '\'' || *c == '"') {
            size_t length = strcspn(c + 1, *c == '"' ? "\"$`\\" : "'");
            if (c[1 + length] != *c)
                return NULL;
            herd_text_add(&word, c + 1, length);
            *at += length + 2;
        } else if (isalnum((unsigned char)*c) || strchr("-_=+.,:/@%", *c) || *c & 0x80) {
            herd_text_add(&word, (*at)++, 1);
        } else {
            return NULL;
        }
    }
    return word.v;
}

static bool links_to_herd(const char *path) {
    char target[PATH_MAX];
    return realpath(path, target) && !strcmp(basename(target), "herd");
}

/* A name that is nowhere on PATH counts as Herd's. */
static bool is_herds(herd_ctx *cx, const char *program) {
    if (strchr(program, '/'))
        return links_to_herd(program);
    herd_strings folders = herd_split(cx, getenv("PATH") ? getenv("PATH") : "", ":");
    HERD_EACH (folder, folders) {
        const char *path = herd_format(cx, "%s/%s", **folder ? *folder : ".", program);
        if (access(path, X_OK) == 0)
            return links_to_herd(path);
    }
    return true;
}

static char **read_command(herd_ctx *cx, const char **at) {
    HERD_LIST(char *) argv = {0};
    while (*(*at += strspn(*at, " \t")) && **at != '|')
        if (!(*HERD_PUSH(cx, argv) = read_word(cx, at)))
            return NULL;
    if (!argv.n || !is_herds(cx, argv.v[0]))
        return NULL;
    bool prefixed = argv.n > 1 && !strcmp(basename(argv.v[0]), "herd");
    *HERD_PUSH(cx, argv) = NULL;
    return argv.v + prefixed;
}

herd_commands herd_own_pipeline(herd_ctx *cx, const char *rxfilename) {
    herd_commands commands = {0};
    herd_name name = herd_parse_name(rxfilename, false);
    if (name.kind != HERD_NAME_COMMAND)
        return commands;
    const char *at = herd_strndup(cx, name.text, name.length);
    do {
        if (!(*HERD_PUSH(cx, commands) = read_command(cx, &at)))
            return (herd_commands){0};
    } while (*at++);
    return commands;
}
