#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <wordexp.h>

enum { MAX_TEXT_FILE = 64 << 20 };

herd_text herd_text_new(herd_ctx *cx) {
    return (herd_text){.cx = cx, .v = herd_alloc(cx, 64, 1), .capacity = 64};
}

void herd_text_add(herd_text *text, const char *bytes, size_t count) {
    char *old = text->v;
    if (text->n + count >= text->capacity) {
        text->capacity = 2 * (text->n + count);
        text->v = memcpy(herd_alloc(text->cx, text->capacity, 1), old, text->n);
    }
    memcpy(text->v + text->n, bytes, count);
    text->n += count;
    text->v[text->n] = '\0';
    if (old != text->v)
        herd_release(old);
}

void herd_text_printf(herd_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *piece = herd_vformat(text->cx, format, args);
    va_end(args);
    herd_text_add(text, piece, strlen(piece));
    herd_release(piece);
}

static bool took_all(const char *text, const char *end) {
    return end != text && end[strspn(end, " \t\r\n")] == '\0';
}

bool herd_parse_int(const char *text, int *value) {
    char *end;
    long long parsed = strtoll(text, &end, 10);
    if (!took_all(text, end) || parsed < INT_MIN || parsed > INT_MAX)
        return false;
    *value = (int)parsed;
    return true;
}

bool herd_parse_double(const char *text, double *value) {
    char *end;
    double parsed = strtod(text, &end);
    if (!took_all(text, end))
        return false;
    *value = parsed;
    return true;
}

bool herd_parse_float(const char *text, float *value) {
    char *end;
    float parsed = strtof(text, &end);
    if (!took_all(text, end))
        return false;
    *value = parsed;
    return true;
}

bool herd_parse_bool(const char *text, bool *value) {
    static const char *const spellings[] = {"false", "true", "f", "t", "0", "1"};
    for (int i = 0; i < HERD_LEN(spellings); i++)
        if (!strcasecmp(text, spellings[i])) {
            *value = i % 2;
            return true;
        }
    return false;
}

char *herd_trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

herd_strings herd_split(herd_ctx *cx, const char *text, const char *separators) {
    herd_strings pieces = {0};
    for (char *rest = herd_strdup(cx, text); rest;)
        *HERD_PUSH(cx, pieces) = strsep(&rest, separators);
    return pieces;
}

herd_strings herd_clean_lines(herd_ctx *cx, const char *text) {
    if (!strncmp(text, "\xef\xbb\xbf", 3))
        text += 3;
    herd_strings lines = herd_split(cx, text, strchr(text, '\n') ? "\n" : "\r");
    HERD_EACH (line, lines) {
        char *own = (char *)*line;
        own[strcspn(own, "#")] = '\0';
        *line = herd_trim(own);
    }
    return lines;
}

char *herd_read_text_file(herd_ctx *cx, const char *path) {
    herd_text text = herd_text_new(cx);
    FILE *file = fopen(path, "re");
    if (!file) {
        herd_fail(cx, "%s: %s", path, strerror(errno));
        return text.v;
    }
    char chunk[4096];
    for (size_t got; text.n <= MAX_TEXT_FILE && (got = fread(chunk, 1, sizeof chunk, file)) > 0;)
        herd_text_add(&text, chunk, got);
    if (ferror(file))
        herd_fail(cx, "%s: %s", path, strerror(errno));
    else if (strlen(text.v) != text.n)
        herd_fail(cx, "%s: byte %zu is zero: expected text in ASCII or UTF-8", path,
                  strlen(text.v));
    else if (text.n > MAX_TEXT_FILE)
        herd_fail(cx, "%s: more than %d MB of text", path, MAX_TEXT_FILE >> 20);
    fclose(file);
    if (herd_error(cx))
        text.v[0] = '\0';
    return text.v;
}

const char *herd_shell_quote(herd_ctx *cx, const char *word) {
    bool plain = *word != '\0';
    for (const char *c = word; *c; c++)
        plain &= isalnum((unsigned char)*c) || strchr("_-+=:.,/@%", *c);
    if (plain)
        return word;
    if (strchr(word, '\'') && !strpbrk(word, "\"`$\\!"))
        return herd_format(cx, "\"%s\"", word);
    herd_text quoted = herd_text_new(cx);
    herd_text_add(&quoted, "'", 1);
    for (const char *c = word; *c; c++)
        herd_text_add(&quoted, *c == '\'' ? "'\\''" : c, *c == '\'' ? 4 : 1);
    herd_text_add(&quoted, "'", 1);
    return quoted.v;
}

herd_strings herd_shell_words(herd_ctx *cx, const char *text) {
    herd_strings words = {0};
    char *line = herd_strdup(cx, text);
    for (char *end; (end = strchr(line, '\n'));)
        *end = ' ';
    wordexp_t expanded;
    if (wordexp(line, &expanded, WRDE_NOCMD) != 0) {
        herd_fail(cx, "only a shell can make words of: %s", text);
        return words;
    }
    for (size_t i = 0; i < expanded.we_wordc; i++)
        *HERD_PUSH(cx, words) = herd_strdup(cx, expanded.we_wordv[i]);
    wordfree(&expanded);
    return words;
}
