#include "steps/train/launch_log.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cmd/protocol.h"

enum { MOST_BYTES = 1 << 16, MOST_LINES = 6 };

struct herd_launch_log {
    const char *path;
    off_t start;    /* Where this run's lines begin. */
    off_t searched; /* Where herd_launch_log_wait goes on. */
};

/* The whole lines from *offset on, which is moved past them. An unreadable log has none. */
static herd_strings read_lines(herd_ctx *cx, const char *path, off_t *offset) {
    char *text = herd_alloc(cx, MOST_BYTES + 1, 1);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (herd_strings){0};
    char *end = pread(fd, text, MOST_BYTES, *offset) > 0 ? strrchr(text, '\n') : NULL;
    close(fd);
    if (!end)
        return (herd_strings){0};
    *end = '\0';
    *offset += end + 1 - text;
    return herd_split(cx, text, "\n");
}

herd_launch_log *herd_launch_log_open(herd_ctx *cx, const char *dir) {
    herd_launch_log *log = HERD_NEW(cx, herd_launch_log, 1);
    log->path = herd_format(cx, "%s/log/launch.log", dir);
    struct stat old;
    if (stat(log->path, &old) == 0)
        log->start = log->searched = old.st_size;
    return log;
}

const char *herd_launch_log_path(const herd_launch_log *log) {
    return log->path;
}

const char *herd_launch_log_summary(const herd_launch_log *log, herd_ctx *cx) {
    herd_strings lines = read_lines(cx, log->path, &(off_t){log->start});
    herd_text text = herd_text_new(cx);
    int count = 0;
    HERD_EACH (line, lines)
        if (count < MOST_LINES && !strstr(text.v, *line) && !strstr(*line, "failed, log is in")) {
            herd_text_printf(&text, "\n  %s", *line);
            count++;
        }
    return count ? text.v : " it gives no reason";
}

const char *herd_launch_log_wait(herd_launch_log *log, herd_ctx *cx) {
    herd_strings lines = read_lines(cx, log->path, &log->searched);
    const char *reason = NULL;
    HERD_EACH (line, lines)
        if (strstr(*line, HERD_WAITING_FOR))
            reason = strstr(*line, HERD_WAITING_FOR) + strlen(HERD_WAITING_FOR);
    return reason;
}

const char *herd_worker_log_error(herd_ctx *cx, const char *path) {
    herd_strings lines = read_lines(cx, path, &(off_t){0});
    const char *error = NULL;
    HERD_EACH (line, lines)
        if (!strncmp(*line, "ERROR (", 7) && strstr(*line, ") "))
            error = strstr(*line, ") ") + 2;
    return error;
}
