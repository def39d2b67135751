#include "steps/train/task_log.h"

#include <sys/mman.h>
#include <unistd.h>

#include "os/channel.h"
#include "os/job_log.h"

typedef struct {
    herd_ctx *cx;
    herd_job_log log;
    herd_log_settings settings;
} task;

/* The log has a context of its own, so that it can take the task's failure. */
static void end_task(void *arg) {
    task *t = arg;
    const char *failure = herd_error(t->cx);
    if (failure)
        HERD_VLOG(HERD_LEVEL_ERROR, "%s", failure);
    herd_log_borrow(NULL);
    if (t->log.fd >= 0)
        herd_job_log_close(&t->log, 1, failure != NULL);
    if (herd_error(t->log.cx))
        herd_fail(t->cx, "%s", herd_error(t->log.cx));
    herd_ctx_free(t->log.cx);
}

static const char *path_of(herd_ctx *cx, const herd_train_options *opt, const char *name) {
    return herd_format(cx, "%s/log/%s.log", opt->dir, name);
}

static const char *program_of(herd_ctx *cx, const herd_train_options *opt, const char *verb) {
    return herd_format(cx, "%s-%s", herd_program_prefix(opt), verb);
}

static const char *command_of(herd_ctx *cx, const char *program, const char *subject) {
    return herd_format(cx, "herd train, as %s: %s", program, subject);
}

void herd_task_log(herd_ctx *cx, const herd_train_options *opt, const char *name, const char *verb,
                   const char *subject) {
    task *t = HERD_NEW(cx, task, 1);
    const char *program = program_of(cx, opt, verb);
    t->cx = cx;
    t->log = herd_job_log_open(herd_ctx_new(NULL), path_of(cx, opt, name),
                               command_of(cx, program, subject));
    t->settings = (herd_log_settings){program, 0, t->log.fd};
    herd_log_borrow(&t->settings);
    herd_defer(cx, end_task, t);
}

static void restore_log(void *unused) {
    (void)unused;
    herd_log_borrow(NULL);
}

int herd_task_log_in_memory(herd_ctx *cx, const herd_train_options *opt, const char *verb) {
    int fd = memfd_create("log", MFD_CLOEXEC);
    if (fd < 0) {
        herd_fail(cx, "cannot keep a log in memory: %m");
        return fd;
    }
    herd_close_with(cx, fd);
    herd_log_settings settings = {program_of(cx, opt, verb), 0, fd};
    herd_log_borrow(herd_memdup(cx, &settings, sizeof settings));
    herd_defer(cx, restore_log, NULL);
    return fd;
}

const char *herd_task_log_text(herd_ctx *cx, int fd) {
    off_t size = lseek(fd, 0, SEEK_END);
    char *text = herd_alloc(cx, HERD_MAX(size, 0) + 1, 1);
    if (size < 0 || pread(fd, text, size, 0) < 0)
        herd_fail(cx, "cannot read a log back from memory: %m");
    return text;
}

typedef struct {
    const char *path, *command, *text;
    double seconds;
    bool failed;
} pending_log;

static void write_pending(herd_ctx *own, void *arg) {
    const pending_log *p = arg;
    herd_job_log log = herd_job_log_open(own, p->path, p->command);
    if (log.fd < 0)
        return;
    if (!herd_write_fully(log.fd, p->text, strlen(p->text)))
        herd_fail(own, "cannot write %s: %m", p->path);
    log.started = time(NULL) - lround(p->seconds);
    herd_job_log_close(&log, 1, p->failed);
}

void herd_task_log_write_later(herd_work_queue *queue, const herd_train_options *opt,
                               herd_finished_task finished) {
    herd_ctx *own = herd_ctx_new(NULL);
    pending_log p = {.path = path_of(own, opt, finished.name),
                     .command =
                         command_of(own, program_of(own, opt, finished.verb), finished.subject),
                     .text = herd_strdup(own, finished.text),
                     .seconds = finished.seconds,
                     .failed = finished.failed};
    herd_work_queue_add(queue, own, write_pending, herd_memdup(own, &p, sizeof p));
}
