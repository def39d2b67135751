/* Reads Kaldi's basic types (tokens, numbers and integer vectors) from the input buffer. */
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "io/in.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Kaldi's files are little-endian");

enum { MAX_NUMBER = 127, MAX_QUOTED = 40 };

static _Thread_local char last_token[HERD_MAX_TOKEN + 1];

static bool is_space(int c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static int byte_at(herd_in *in, size_t i) {
    return i < (size_t)(in->end - in->at) || herd_in_has(in, i + 1) ? (unsigned char)in->at[i]
                                                                    : EOF;
}

static int skip_space(herd_in *in) {
    if (herd_error(in->cx))
        return EOF;
    int c;
    while (is_space(c = byte_at(in, 0)))
        in->at++;
    return c;
}

int herd_peek(herd_in *in) {
    if (!in->binary)
        return skip_space(in);
    return herd_error(in->cx) ? EOF : byte_at(in, 0);
}

int herd_peek_in_line(herd_in *in) {
    if (herd_error(in->cx))
        return EOF;
    int c;
    while ((c = byte_at(in, 0)) == ' ' || c == '\t' || c == '\r')
        in->at++;
    return c;
}

bool herd_accept_byte(herd_in *in, char byte) {
    bool found = skip_space(in) == (unsigned char)byte;
    in->at += found;
    return found;
}

void herd_in_unexpected(herd_in *in, const char *what) {
    if (herd_error(in->cx))
        return;
    herd_text found = herd_text_new(in->cx);
    for (int i = 0, c; i < MAX_QUOTED && (c = byte_at(in, i)) != EOF && !(i && is_space(c)); i++)
        herd_text_printf(&found, c >= ' ' && c <= '~' ? "%c" : "\\x%02x", c);
    if (found.n)
        herd_in_fail(in, "expected %s, found '%s'", what, found.v);
    else
        herd_in_fail(in, "expected %s, found the end of the input", what);
}

void herd_skip_bom(herd_in *in) {
    if (herd_in_offset(in) == 0 && byte_at(in, 0) == 0xef && byte_at(in, 1) == 0xbb &&
        byte_at(in, 2) == 0xbf)
        in->at += 3;
}

void herd_read_mark(herd_in *in) {
    in->binary = byte_at(in, 0) == '\0';
    if (!in->binary)
        herd_skip_bom(in);
    else if (byte_at(in, 1) == 'B')
        in->at += 2;
    else
        herd_in_unexpected(in, "text or Kaldi's binary mark");
}

char *herd_read_line(herd_in *in) {
    herd_skip_bom(in);
    if (!herd_in_has(in, 1))
        return NULL;
    size_t length = 0;
    int c;
    while ((c = byte_at(in, length)) != '\n' && c != EOF && c != '\0')
        length++;
    if (c == '\0')
        herd_in_fail(in, "expected a line of text, found binary data");
    if (herd_error(in->cx))
        return NULL;
    char *line = herd_strndup(in->cx, in->at, length - (length && in->at[length - 1] == '\r'));
    in->at += length + (c == '\n');
    return line;
}

/* The length of the word that comes next; more than HERD_MAX_TOKEN if it is too long. */
static size_t measure_token(herd_in *in) {
    if (skip_space(in) == EOF)
        return 0;
    size_t length = 0;
    for (int c; length <= HERD_MAX_TOKEN && (c = byte_at(in, length)) > 0 && !is_space(c);)
        length++;
    return length;
}

/* A token ends with white space, or in text with the input. A line break is left for the caller. */
static bool consume_token(herd_in *in, size_t length) {
    int c = byte_at(in, length);
    if (!length || length > HERD_MAX_TOKEN || !(is_space(c) || (c == EOF && !in->binary)))
        return false;
    in->at += length + (in->binary || c == ' ' || c == '\t');
    return true;
}

static size_t copy_token(herd_in *in) {
    size_t length = measure_token(in), kept = HERD_MIN(length, HERD_MAX_TOKEN);
    memcpy(last_token, in->at, kept);
    last_token[kept] = '\0';
    return length;
}

const char *herd_peek_token(herd_in *in) {
    copy_token(in);
    return last_token;
}

const char *herd_read_token(herd_in *in) {
    size_t length = copy_token(in);
    if (consume_token(in, length))
        return last_token;
    if (length && byte_at(in, length) == EOF)
        herd_in_fail(in, "the input ends inside a token");
    herd_in_unexpected(in, "a token");
    return "";
}

bool herd_accept(herd_in *in, const char *token) {
    size_t length = strlen(token);
    if (length < (size_t)(in->end - in->at) && in->at[length] == ' ' &&
        !memcmp(in->at, token, length) && !herd_error(in->cx)) {
        in->at += length + 1;
        return true;
    }
    return skip_space(in) == (unsigned char)*token && byte_at(in, length - 1) != EOF &&
           !memcmp(in->at, token, length) && consume_token(in, length);
}

void herd_expect(herd_in *in, const char *token) {
    if (herd_accept(in, token) || herd_error(in->cx))
        return;
    size_t length = measure_token(in);
    if (length && byte_at(in, length) == EOF && !strncmp(in->at, token, length))
        herd_in_fail(in, "the input ends inside %s", token);
    herd_in_unexpected(in, token);
}

bool herd_read_bool(herd_in *in) {
    int c = herd_peek(in);
    if (c == 'T' || c == 'F')
        in->at++;
    else
        herd_in_unexpected(in, "T or F");
    return c == 'T';
}

/* Copies the next number in text, without consuming it. */
static size_t copy_number(herd_in *in, char text[MAX_NUMBER + 1], int separator) {
    size_t length = 0;
    if (skip_space(in) != EOF)
        for (int c; length < MAX_NUMBER && (c = byte_at(in, length)) != EOF && !is_space(c) &&
                    c != ']' && c != separator;)
            text[length++] = (char)c;
    text[length] = '\0';
    return length;
}

static int read_text_int(herd_in *in) {
    char text[MAX_NUMBER + 1], *end;
    size_t length = copy_number(in, text, ',');
    long long value = strtoll(text, &end, 10);
    if (!length || end != text + length || value < INT_MIN || value > INT_MAX) {
        herd_in_unexpected(in, "an integer");
        return 0;
    }
    in->at += length;
    return (int)value;
}

double herd_read_decimal(herd_in *in, bool wide) {
    char text[MAX_NUMBER + 1], *end;
    size_t length = copy_number(in, text, ';');
    errno = 0;
    double value = wide ? strtod(text, &end) : strtof(text, &end);
    if (!length || end != text + length || (errno == ERANGE && isinf(value))) {
        herd_in_unexpected(in, *end == ',' ? "a number with a decimal point" : "a number");
        return 0;
    }
    in->at += length;
    return value;
}

/* A binary value is its size in one byte, then its bytes. */
static void read_sized(herd_in *in, void *value, int size, const char *what) {
    if (herd_peek(in) != size) {
        herd_in_unexpected(in, what);
    } else if (herd_in_need(in, 1 + size)) {
        memcpy(value, in->at + 1, size);
        in->at += 1 + size;
    }
}

int herd_read_int(herd_in *in) {
    if (!in->binary)
        return read_text_int(in);
    int value = 0;
    read_sized(in, &value, sizeof value, "an integer");
    return value;
}

int herd_read_count(herd_in *in, const char *what) {
    int count = herd_read_int(in);
    if (count < 0)
        herd_in_fail(in, "the number of %s is negative (%d)", what, count);
    return HERD_MAX(count, 0);
}

static double read_real(herd_in *in, bool wide) {
    if (!in->binary)
        return herd_read_decimal(in, wide);
    float narrow = 0;
    double value = 0;
    if (herd_peek(in) == sizeof value) {
        read_sized(in, &value, sizeof value, "a number");
        return value;
    }
    read_sized(in, &narrow, sizeof narrow, "a number");
    return narrow;
}

float herd_read_float(herd_in *in) {
    return (float)read_real(in, false);
}

double herd_read_double(herd_in *in) {
    return read_real(in, true);
}

static herd_ints read_int_tuples(herd_in *in, int width) {
    herd_ints list = {0};
    if (in->binary) {
        int count = herd_read_count(in, "integers");
        if (count > INT_MAX / width)
            herd_in_fail(in, "%d integers are too many", count);
        list.v = herd_read_block(in, count, width * sizeof(int));
        list.n = list.capacity = list.v ? count * width : 0;
        return list;
    }
    if (!herd_accept_byte(in, '['))
        herd_in_unexpected(in, "[");
    while (!herd_error(in->cx) && !herd_accept_byte(in, ']')) {
        for (int i = 0; i < width; i++) {
            if (i && !herd_accept_byte(in, ','))
                herd_in_unexpected(in, "a comma");
            *HERD_PUSH(in->cx, list) = herd_read_int(in);
        }
    }
    return herd_error(in->cx) ? (herd_ints){0} : list;
}

herd_ints herd_read_ints(herd_in *in) {
    return read_int_tuples(in, 1);
}

herd_ints herd_read_int_pairs(herd_in *in) {
    return read_int_tuples(in, 2);
}
