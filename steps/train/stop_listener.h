/* Lets `herd stop` end a run that has no job at that moment, as while it reads its data. A run that
 * has jobs learns of the stop from them, and ends in the ordinary way. */
#ifndef HERD_STEPS_TRAIN_STOP_LISTENER_H
#define HERD_STEPS_TRAIN_STOP_LISTENER_H

#include "base/ctx.h"

#define HERD_RUN_STOPPED \
    "the run was cancelled, as by herd stop. The same command resumes it from its last checkpoint"

/* If `cmd` is Herd's runner, a thread stays connected to the broker until cx is freed. When the
 * broker is stopped and cx is not freed within a few seconds, the thread exits the process. */
void herd_exit_on_stop(herd_ctx *cx, const char *cmd);

#endif
