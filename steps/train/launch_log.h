/* DIR/log/launch.log, which takes what the calls of --cmd print, and the reasons that it and the
 * workers' own logs give for a missing worker. */
#ifndef HERD_STEPS_TRAIN_LAUNCH_LOG_H
#define HERD_STEPS_TRAIN_LAUNCH_LOG_H

#include "base/ctx.h"

typedef struct herd_launch_log herd_launch_log;

/* What earlier runs left in the file is kept, and is not read. */
herd_launch_log *herd_launch_log_open(herd_ctx *cx, const char *dir);
const char *herd_launch_log_path(const herd_launch_log *log);

/* The first few distinct lines, each after a newline and an indent. */
const char *herd_launch_log_summary(const herd_launch_log *log, herd_ctx *cx);
/* What Herd's runner has said that a call waits for, or NULL. Each such line is given once. */
const char *herd_launch_log_wait(herd_launch_log *log, herd_ctx *cx);

/* The last error of `herd work` in a worker's log, or NULL. */
const char *herd_worker_log_error(herd_ctx *cx, const char *path);

#endif
