#include "steps/report/log_file.h"

#include "io/in.h"

const char *herd_read_log_file(herd_ctx *cx, const char *path) {
    herd_ctx *attempt = herd_ctx_new(NULL);
    size_t size = 0;
    const char *bytes = herd_read_rest(herd_in_open_raw(attempt, path), &size);
    size = herd_error(attempt) ? 0 : size;
    char *text = HERD_NEW(cx, char, size + 1);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)(bytes[i] ? bytes[i] : '\n');
    herd_ctx_free(attempt);
    return text;
}
