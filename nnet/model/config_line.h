/* Lines of the form `word key=value ...`, as in configs and edits. A value runs up to the next key,
 * so it may hold spaces, and it may be quoted. Where a key is repeated the first value counts.
 *
 * Call order: herd_lines_parse; then for each line, the functions that take its values, and
 * herd_line_finish. */
#ifndef HERD_MODEL_CONFIG_LINE_H
#define HERD_MODEL_CONFIG_LINE_H

#include "base/ctx.h"

typedef struct {
    const char *key, *value;
    bool used;
} herd_setting;

typedef struct herd_line {
    herd_ctx *cx;
    const char *place; /* "file: line N", for herd_blame. */
    const char *word;
    HERD_LIST(herd_setting) settings;
} herd_line;

typedef HERD_LIST(herd_line) herd_lines;

/* Appends the lines of `text` that are not blank or comments. `source` is its name in messages. */
void herd_lines_parse(herd_ctx *cx, herd_lines *lines, const char *text, const char *source);
/* The whole of an rxfilename that must be text; "" on failure. */
const char *herd_load_text(herd_ctx *cx, const char *rxfilename);

/* Whether the text is a name: a letter or `_`, then any of those, digits, `-` and `.`. */
bool herd_is_name(const char *text);

bool herd_line_has(const herd_line *line, const char *key);
/* herd_line_has, except that an absent key is a failure. */
bool herd_line_require(herd_line *line, const char *key);

/* Each of these getters marks the key as used, fails on a bad value, and yields `preset` if the key
 * is absent. */
const char *herd_line_text(herd_line *line, const char *key, const char *preset);
bool herd_line_bool(herd_line *line, const char *key, bool preset);
int herd_line_int(herd_line *line, const char *key, int preset);
float herd_line_float(herd_line *line, const char *key, float preset);
/* The integers of a value, separated by commas or colons; empty if the key is absent. */
herd_ints herd_line_ints(herd_line *line, const char *key);

/* The value of a required key, which must be a name; "" on failure. */
const char *herd_line_name(herd_line *line, const char *key);
/* The value of a required key, which must be from 1 to HERD_MAX_DIM; 0 on failure. */
int herd_line_dim(herd_line *line, const char *key);

/* Fails if a key has not been used. */
void herd_line_finish(herd_line *line);

#endif
