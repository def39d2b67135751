#include "os/job_log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "os/channel.h"
#include "os/file.h"
#include "os/netfs.h"

static const char *date(herd_ctx *cx, time_t when) {
    char text[64];
    struct tm parts;
    strftime(text, sizeof text, "%a %b %e %H:%M:%S %Z %Y", localtime_r(&when, &parts));
    return herd_strdup(cx, text);
}

void herd_job_log_note(herd_job_log *log, const char *format, ...) {
    if (herd_error(log->cx))
        return;
    va_list args;
    va_start(args, format);
    const char *line = herd_format(log->cx, "# %s\n", herd_vformat(log->cx, format, args));
    va_end(args);
    if (!herd_write_fully(log->fd, line, strlen(line)))
        herd_fail(log->cx, "cannot write %s: %m", log->path);
}

herd_job_log herd_job_log_open(herd_ctx *cx, const char *path, const char *command) {
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOCTTY | O_CLOEXEC;
    herd_job_log log = {
        .cx = cx, .path = path, .fd = open(path, flags, 0666), .started = time(NULL)};
    if (log.fd < 0 && errno == ENOENT) {
        char folder[PATH_MAX];
        herd_folder_of(path, folder);
        herd_ctx *attempt = herd_ctx_apart(cx);
        herd_make_folder(attempt, folder);
        int cause = herd_error(attempt) ? errno : 0;
        log.fd = open(path, flags, 0666);
        if (log.fd < 0 && cause)
            errno = cause;
    }
    log.refused = log.fd < 0 && errno == EACCES;
    if (log.fd < 0)
        herd_fail(cx, "cannot create %s: %m", path);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    herd_job_log_note(&log, "Running on %s\n# Started at %s\n# %s", host, date(cx, log.started),
                      command);
    return log;
}

void herd_job_log_close(herd_job_log *log, int threads, int status) {
    time_t now = time(NULL);
    herd_job_log_note(log, "Accounting: time=%ld threads=%d\n# Finished at %s with status %d",
                      (long)(now - log->started), threads, date(log->cx, now), status);
    /* A server may report a full disk only now. */
    if ((herd_fd_on_network(log->fd) && fsync(log->fd) != 0 && errno != EINVAL) ||
        close(log->fd) != 0)
        herd_fail(log->cx, "cannot write %s: %m", log->path);
}

static const char *after(const char *text, const char *part) {
    const char *found = text ? strstr(text, part) : NULL;
    return found ? found + strlen(part) : NULL;
}

int herd_job_log_status(const char *path) {
    char tail[512];
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -1;
    off_t size = lseek(fd, 0, SEEK_END), most = sizeof tail - 1;
    ssize_t count = pread(fd, tail, most, HERD_MAX(size - most, 0));
    close(fd);
    if (count <= 0 || tail[count - 1] != '\n')
        return -1;
    tail[count - 1] = '\0';
    const char *newline = memrchr(tail, '\n', count), *line = newline ? newline : tail;
    const char *number = after(after(line, "# Finished at "), " with status ");
    if (!number)
        number = after(line, "# Ended (code ");
    if (!number)
        return -1;
    long status = strtol(number, NULL, 10);
    return status == 0 && !strstr(number, "signal") ? 0 : (int)HERD_MIN(HERD_MAX(status, 1), 255);
}
