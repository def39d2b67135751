/* Strings: building them, and parsing the values that people type. */
#ifndef HERD_BASE_TEXT_H
#define HERD_BASE_TEXT_H

#include "base/ctx.h"

/* A growing string. Start from herd_text_new; .v is always terminated. */
typedef struct {
    herd_ctx *cx;
    char *v;
    size_t n, capacity;
} herd_text;

herd_text herd_text_new(herd_ctx *cx);
void herd_text_add(herd_text *text, const char *bytes, size_t count);
void herd_text_printf(herd_text *text, const char *format, ...) HERD_PRINTF(2, 3);

/* Each is true if the whole of `text` is such a value, and otherwise leaves *value alone. */
bool herd_parse_int(const char *text, int *value);
bool herd_parse_double(const char *text, double *value);
bool herd_parse_float(const char *text, float *value);
/* true, t, 1, false, f or 0, in any case. */
bool herd_parse_bool(const char *text, bool *value);

/* Removes white space from both ends, in place. */
char *herd_trim(char *text);
/* The pieces between any of the separators, empty ones included. */
herd_strings herd_split(herd_ctx *cx, const char *text, const char *separators);
/* The lines of a hand-written file, trimmed, without a byte-order mark or `#` comments. Blank
 * lines stay, so element i is line i + 1. */
herd_strings herd_clean_lines(herd_ctx *cx, const char *text);
/* The whole of a plain text file; "" on failure. */
char *herd_read_text_file(herd_ctx *cx, const char *path);
/* The word as a shell would need it typed. */
const char *herd_shell_quote(herd_ctx *cx, const char *word);
/* The words that a shell would make of the text, which must run no command. */
herd_strings herd_shell_words(herd_ctx *cx, const char *text);

#endif
