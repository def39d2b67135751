#include "egs/pipeline.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "egs/command_line.h"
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

/* What a plain binary archive is read from or written to; "" for any other table. */
static const char *plain_archive(const char *specifier) {
    herd_specifier s;
    bool plain = herd_parse_specifier(specifier, &s) && !s.scp && !s.text && !s.permissive;
    return plain ? s.target : "";
}

/* Whether the commands are filters that pass one kind of example straight on. A command with a bad
 * option is left to run as a process, which then gives its own message. */
static bool can_compose(herd_commands commands, herd_egs_kind kind) {
    herd_ctx *trial = herd_ctx_new(NULL);
    bool can = commands.n > 0;
    for (int i = 0; can && i < commands.n; i++) {
        herd_filter_command c;
        can = herd_parse_filter_command(trial, commands.v[i], herd_parse_args_quietly, &c) &&
              (kind == HERD_ANY_EGS || kind == c.kind) && c.outputs.n == 1 &&
              !strcmp(plain_archive(c.outputs.v[0]), "-") &&
              (i == 0 || !strcmp(plain_archive(c.input), "-"));
        if (can) {
            kind = c.kind;
            herd_filter_from_command(trial, herd_egs_reader(trial, c.input, kind), &c);
            can = !herd_error(trial);
        }
    }
    herd_ctx_free(trial);
    return can;
}

herd_filter *herd_egs_open(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind) {
    herd_commands commands = herd_own_pipeline(cx, plain_archive(rspecifier));
    if (!can_compose(commands, kind))
        return herd_egs_reader(cx, rspecifier, kind);
    herd_filter *last = NULL;
    HERD_EACH (argv, commands) {
        herd_filter_command c;
        if (!herd_parse_filter_command(cx, *argv, herd_parse_args_quietly, &c))
            return herd_egs_reader(cx, rspecifier, kind);
        last = herd_filter_from_command(cx, last ? last : herd_egs_open(cx, c.input, c.kind), &c);
        HERD_VLOG(1, "Running %s inside this process", last->program);
    }
    if (last)
        last->name = herd_strdup(cx, rspecifier);
    return last;
}

herd_loader *herd_loader_open_rspecifier(herd_ctx *cx, const char *rspecifier) {
    return herd_loader_open(cx, herd_egs_open(herd_ctx_apart(cx), rspecifier, HERD_ANY_EGS));
}
