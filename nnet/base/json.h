/* Values as JSON text. */
#ifndef HERD_BASE_JSON_H
#define HERD_BASE_JSON_H

#include "base/ctx.h"

/* A quoted string, or null for NULL. File names need not be UTF-8 but JSON must, so a byte that is
 * not becomes U+FFFD. */
const char *herd_json_string(herd_ctx *cx, const char *text);
/* A number, or null if it is not finite. */
const char *herd_json_number(herd_ctx *cx, double value);

#endif
