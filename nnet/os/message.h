/* Messages between Herd's processes. An encoded message is the size of the rest in four bytes, high
 * byte first, and then the type and each field's key and value, every one ending in a zero byte. */
#ifndef HERD_OS_MESSAGE_H
#define HERD_OS_MESSAGE_H

#include "base/text.h"

enum { HERD_MAX_MESSAGE = 16 << 20 };

typedef struct {
    const char *key, *value;
} herd_msg_field;

typedef struct {
    herd_ctx *cx;
    const char *type;
    HERD_LIST(herd_msg_field) fields;
} herd_msg;

/* Types, keys and values are borrowed. A key may repeat. */
herd_msg *herd_msg_new(herd_ctx *cx, const char *type);
void herd_msg_put(herd_msg *m, const char *key, const char *value);
void herd_msg_put_number(herd_msg *m, const char *key, double value);
/* Adds every field of `from` that has this key. */
void herd_msg_pass_on(herd_msg *m, const herd_msg *from, const char *key);

bool herd_msg_is(const herd_msg *m, const char *type);
/* A field that is missing or unreadable gives "" or 0. */
const char *herd_msg_text(const herd_msg *m, const char *key);
double herd_msg_number(const herd_msg *m, const char *key);
int herd_msg_int(const herd_msg *m, const char *key);
herd_strings herd_msg_all(herd_ctx *cx, const herd_msg *m, const char *key);
herd_ints herd_msg_ints(herd_ctx *cx, const herd_msg *m, const char *key);

void herd_msg_encode(const herd_msg *m, herd_text *bytes);
/* Copies the first message in `bytes` to cx. Returns the number of bytes used, 0 if the message is
 * not all there yet, or -1 if this is no message. It never fails cx. */
long herd_msg_decode(herd_ctx *cx, const char *bytes, size_t size, herd_msg **m);

#endif
