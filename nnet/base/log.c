#include "base/log.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static herd_log_settings shared = {.program = "herd", .fd = STDERR_FILENO};
static _Thread_local herd_log_settings *borrowed;

herd_log_settings *herd_log_settings_here(void) {
    return borrowed ? borrowed : &shared;
}

void herd_log_borrow(herd_log_settings *settings) {
    borrowed = settings;
}

static const char *severity(herd_ctx *cx, int level) {
    switch (level) {
    case HERD_LEVEL_ERROR:
        return "ERROR";
    case HERD_LEVEL_WARNING:
        return "WARNING";
    case HERD_LEVEL_LOG:
        return "LOG";
    default:
        return herd_format(cx, "VLOG[%d]", level);
    }
}

void herd_log_at(int level, const char *function, const char *file, int line, const char *format,
                 ...) {
    if (level > HERD_MAX(herd_logging.verbose, 0))
        return;
    herd_ctx *cx = herd_ctx_new(NULL);
    va_list args;
    va_start(args, format);
    const char *text = herd_vformat(cx, format, args);
    va_end(args);
    const char *slash = strrchr(file, '/');
    const char *whole =
        herd_format(cx, "%s (%s[herd-" HERD_VERSION "]:%s():%s:%d) %s\n", severity(cx, level),
                    herd_logging.program, function, slash ? slash + 1 : file, line, text);
    for (size_t left = strlen(whole); left > 0;) {
        ssize_t written = write(herd_logging.fd, whole, left);
        if (written <= 0)
            break;
        whole += written;
        left -= written;
    }
    herd_ctx_free(cx);
}

double herd_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
