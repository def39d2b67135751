#include "os/message.h"

#include <arpa/inet.h>
#include <math.h>
#include <string.h>

herd_msg *herd_msg_new(herd_ctx *cx, const char *type) {
    herd_msg *m = HERD_NEW(cx, herd_msg, 1);
    m->cx = cx;
    m->type = type;
    return m;
}

void herd_msg_put(herd_msg *m, const char *key, const char *value) {
    *HERD_PUSH(m->cx, m->fields) = (herd_msg_field){key, value};
}

void herd_msg_put_number(herd_msg *m, const char *key, double value) {
    herd_msg_put(m, key, herd_format(m->cx, "%.17g", value));
}

void herd_msg_pass_on(herd_msg *m, const herd_msg *from, const char *key) {
    HERD_EACH (field, from->fields)
        if (!strcmp(field->key, key))
            herd_msg_put(m, key, field->value);
}

bool herd_msg_is(const herd_msg *m, const char *type) {
    return !strcmp(m->type, type);
}

const char *herd_msg_text(const herd_msg *m, const char *key) {
    HERD_EACH (field, m->fields)
        if (!strcmp(field->key, key))
            return field->value;
    return "";
}

double herd_msg_number(const herd_msg *m, const char *key) {
    double value = 0;
    herd_parse_double(herd_msg_text(m, key), &value);
    return isfinite(value) ? value : 0;
}

int herd_msg_int(const herd_msg *m, const char *key) {
    int value = 0;
    herd_parse_int(herd_msg_text(m, key), &value);
    return value;
}

herd_strings herd_msg_all(herd_ctx *cx, const herd_msg *m, const char *key) {
    herd_strings values = {0};
    HERD_EACH (field, m->fields)
        if (!strcmp(field->key, key))
            *HERD_PUSH(cx, values) = field->value;
    return values;
}

herd_ints herd_msg_ints(herd_ctx *cx, const herd_msg *m, const char *key) {
    herd_ints numbers = {0};
    HERD_EACH (field, m->fields)
        if (!strcmp(field->key, key))
            herd_parse_int(field->value, HERD_PUSH(cx, numbers));
    return numbers;
}

static void add_string(herd_text *bytes, const char *text) {
    herd_text_add(bytes, text, strlen(text) + 1);
}

void herd_msg_encode(const herd_msg *m, herd_text *bytes) {
    uint32_t size = 0;
    size_t start = bytes->n;
    herd_text_add(bytes, (char *)&size, sizeof size);
    add_string(bytes, m->type);
    HERD_EACH (field, m->fields) {
        add_string(bytes, field->key);
        add_string(bytes, field->value);
    }
    size = htonl(bytes->n - start - sizeof size);
    memcpy(bytes->v + start, &size, sizeof size);
}

long herd_msg_decode(herd_ctx *cx, const char *bytes, size_t size, herd_msg **m) {
    uint32_t length;
    if (size < sizeof length)
        return 0;
    memcpy(&length, bytes, sizeof length);
    length = ntohl(length);
    if (length == 0 || length > HERD_MAX_MESSAGE)
        return -1;
    if (size - sizeof length < length)
        return 0;
    const char *at = herd_memdup(cx, bytes + sizeof length, length), *end = at + length;
    if (end[-1])
        return -1;
    herd_msg *read = herd_msg_new(cx, at);
    for (at = strchr(at, '\0') + 1; at < end;) {
        const char *value = strchr(at, '\0') + 1;
        if (value == end)
            return -1;
        herd_msg_put(read, at, value);
        at = strchr(value, '\0') + 1;
    }
    *m = read;
    return (long)(sizeof length + length);
}
