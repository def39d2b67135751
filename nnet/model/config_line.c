#include "model/config_line.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "io/in.h"
#include "model/component.h"

#define BLANKS " \t"

bool herd_is_name(const char *text) {
    if (!isalpha((unsigned char)*text) && *text != '_')
        return false;
    while (isalnum((unsigned char)*text) || (*text && strchr("_-.", *text)))
        text++;
    return !*text;
}

/* An unquoted value ends at the blank before the next key. */
static size_t value_length(const char *value) {
    const char *end = strchr(value, '=');
    while (end && end > value && !isblank((unsigned char)*end))
        end--;
    return end && isblank((unsigned char)*end) ? (size_t)(end - value) : strlen(value);
}

/* Takes one key=value, and returns what follows it. */
static const char *parse_setting(herd_line *line, const char *at) {
    herd_ctx *cx = line->cx;
    size_t length = strcspn(at, "=" BLANKS);
    const char *key = herd_strndup(cx, at, length);
    if (at[length] != '=' || !herd_is_name(key)) {
        herd_fail(cx, "expected key=value, found '%.40s'", at);
        return "";
    }
    at += length + 1;
    bool quoted = *at == '"' || *at == '\'';
    const char *end = quoted ? strchr(at + 1, *at) : at + value_length(at);
    if (!end) {
        herd_fail(cx, "the value of %s has no closing quote", key);
        return "";
    }
    char *value = herd_strndup(cx, at + quoted, (size_t)(end - at - quoted));
    if (!herd_line_has(line, key))
        *HERD_PUSH(cx, line->settings) = (herd_setting){key, herd_trim(value), false};
    return end + quoted;
}

static void parse_line(herd_line *line, const char *at) {
    size_t length = strcspn(at, BLANKS);
    line->word = herd_strndup(line->cx, at, length);
    if (!herd_is_name(line->word))
        herd_fail(line->cx, "a line cannot start with '%.40s'", line->word);
    for (at += length; *at && !herd_error(line->cx);)
        at = parse_setting(line, at + strspn(at, BLANKS));
    herd_blame(line->cx, "%s", line->place);
}

void herd_lines_parse(herd_ctx *cx, herd_lines *lines, const char *text, const char *source) {
    herd_strings texts = herd_clean_lines(cx, text);
    for (int i = 0; i < texts.n && !herd_error(cx); i++) {
        if (!*texts.v[i])
            continue;
        herd_line *line = HERD_PUSH(cx, *lines);
        *line = (herd_line){.cx = cx, .place = herd_format(cx, "%s: line %d", source, i + 1)};
        parse_line(line, texts.v[i]);
    }
}

const char *herd_load_text(herd_ctx *cx, const char *rxfilename) {
    herd_in *in = herd_in_open_raw(cx, rxfilename);
    size_t size = 0;
    const char *text = herd_read_rest(in, &size);
    herd_in_close(in);
    if (strlen(text) != size)
        herd_fail(cx, "%s: expected text, found binary data", in->name);
    return herd_error(cx) ? "" : text;
}

static herd_setting *find(const herd_line *line, const char *key) {
    HERD_EACH (setting, line->settings)
        if (!strcmp(setting->key, key))
            return setting;
    return NULL;
}

bool herd_line_has(const herd_line *line, const char *key) {
    return find(line, key);
}

bool herd_line_require(herd_line *line, const char *key) {
    if (!herd_line_has(line, key))
        herd_fail(line->cx, "%s= is missing", key);
    return !herd_error(line->cx);
}

const char *herd_line_text(herd_line *line, const char *key, const char *preset) {
    herd_setting *setting = find(line, key);
    if (!setting)
        return preset;
    setting->used = true;
    return setting->value;
}

static void refuse(herd_line *line, const char *key, const char *expected) {
    herd_fail(line->cx, "%s=%.60s: expected %s", key, herd_line_text(line, key, ""), expected);
}

bool herd_line_bool(herd_line *line, const char *key, bool preset) {
    /* As in Kaldi, the first letter decides. */
    int letter = tolower((unsigned char)*herd_line_text(line, key, preset ? "t" : "f"));
    if (letter != 't' && letter != 'f')
        refuse(line, key, "true or false");
    return letter == 't';
}

int herd_line_int(herd_line *line, const char *key, int preset) {
    const char *text = herd_line_text(line, key, NULL);
    if (text && !herd_parse_int(text, &preset))
        refuse(line, key, "an integer");
    return preset;
}

float herd_line_float(herd_line *line, const char *key, float preset) {
    const char *text = herd_line_text(line, key, NULL);
    if (text && (!herd_parse_float(text, &preset) || isnan(preset)))
        refuse(line, key, "a number");
    return preset;
}

herd_ints herd_line_ints(herd_line *line, const char *key) {
    herd_ints values = {0};
    herd_strings pieces = herd_split(line->cx, herd_line_text(line, key, ""), ",:");
    HERD_EACH (piece, pieces)
        if (**piece &&
            !herd_parse_int(herd_trim(herd_strdup(line->cx, *piece)), HERD_PUSH(line->cx, values)))
            refuse(line, key, "integers separated by commas");
    return values;
}

const char *herd_line_name(herd_line *line, const char *key) {
    const char *name = herd_line_text(line, key, "");
    if (herd_line_require(line, key) && !herd_is_name(name))
        refuse(line, key, "a name: a letter or _, then letters, digits, _, - and .");
    return herd_error(line->cx) ? "" : name;
}

int herd_line_dim(herd_line *line, const char *key) {
    int dim = herd_line_int(line, key, 0);
    if (herd_line_require(line, key) && (dim < 1 || dim > HERD_MAX_DIM))
        refuse(line, key, herd_format(line->cx, "a dimension from 1 to %d", HERD_MAX_DIM));
    return herd_error(line->cx) ? 0 : dim;
}

void herd_line_finish(herd_line *line) {
    HERD_EACH (setting, line->settings)
        if (!setting->used)
            herd_fail(line->cx, "%s=%.60s has no meaning here", setting->key, setting->value);
}
