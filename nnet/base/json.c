#include "base/json.h"

#include <locale.h>
#include <math.h>
#include <string.h>
#include <wchar.h>

#include "base/text.h"

const char *herd_json_string(herd_ctx *cx, const char *text) {
    if (!text)
        return "null";
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), before = uselocale(utf8);
    herd_text out = herd_text_new(cx);
    herd_text_add(&out, "\"", 1);
    while (*text) {
        mbstate_t state = {0};
        wchar_t c;
        size_t length = mbrtowc(&c, text, strnlen(text, 4), &state);
        if (length > 4 || c > 0x10ffff) {
            herd_text_printf(&out, "\\ufffd");
            length = 1;
        } else if (c < ' ' || c == '"' || c == '\\') {
            herd_text_printf(&out, "\\u%04x", (unsigned)c);
        } else {
            herd_text_add(&out, text, length);
        }
        text += length;
    }
    herd_text_add(&out, "\"", 1);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return out.v;
}

const char *herd_json_number(herd_ctx *cx, double value) {
    return isfinite(value) ? herd_format(cx, "%.12g", value) : "null";
}
