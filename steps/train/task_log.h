/* The log of something that a worker does in place of one of Kaldi's programs. It has the header,
 * the footer and the program's name that Kaldi's scripts look for. */
#ifndef HERD_STEPS_TRAIN_TASK_LOG_H
#define HERD_STEPS_TRAIN_TASK_LOG_H

#include "os/work_queue.h"
#include "steps/config/options.h"

/* This thread logs to DIR/log/NAME.log until cx is freed, as the program PREFIX-VERB. */
void herd_task_log(herd_ctx *cx, const herd_train_options *opt, const char *name, const char *verb,
                   const char *subject);

/* The same, but into memory, for a task that another worker will finish or that must not wait for
 * the share. Returns the descriptor, which is closed with cx. */
int herd_task_log_in_memory(herd_ctx *cx, const herd_train_options *opt, const char *verb);
/* What has been logged there. */
const char *herd_task_log_text(herd_ctx *cx, int fd);

typedef struct {
    const char *name, *verb, *subject, *text;
    double seconds;
    bool failed;
} herd_finished_task;

/* Has the queue's thread write the log of a task that was kept in memory. The texts are copied. */
void herd_task_log_write_later(herd_work_queue *queue, const herd_train_options *opt,
                               herd_finished_task finished);

#endif
