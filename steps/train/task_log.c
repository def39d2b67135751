#include "steps/train/task_log.h"

#include <sys/mman.h>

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

void herd_task_log(herd_ctx *cx, const herd_train_options *opt, const char *name, const char *verb,
                   const char *subject) {
    task *t = HERD_NEW(cx, task, 1);
    const char *program = herd_format(cx, "%s-%s", herd_program_prefix(opt), verb);
    t->cx = cx;
    t->log = herd_job_log_open(herd_ctx_new(NULL), herd_format(cx, "%s/log/%s.log", opt->dir, name),
                               herd_format(cx, "herd train, as %s: %s", program, subject));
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
    herd_log_settings settings = {herd_format(cx, "%s-%s", herd_program_prefix(opt), verb), 0, fd};
    herd_log_borrow(herd_memdup(cx, &settings, sizeof settings));
    herd_defer(cx, restore_log, NULL);
    return fd;
}
