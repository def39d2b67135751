/* What a shepherd does around a job that runs again because its PC was lost.
 *
 * The order is herd_rerun_new, opening the log, herd_rerun_begin, the job, herd_rerun_end, closing
 * the log, and herd_rerun_protect_log. cmd/fence.h explains the danger. */
#ifndef HERD_CMD_RERUN_H
#define HERD_CMD_RERUN_H

#include "os/job_log.h"
#include "os/message.h"

typedef struct herd_rerun herd_rerun;

/* Removes the lost attempt's log. NULL if the `start` message is for a first attempt. */
herd_rerun *herd_rerun_new(herd_ctx *cx, const herd_msg *start, const char *log_path);
/* `paths` are those that the job's command names. */
void herd_rerun_begin(herd_rerun *rerun, herd_job_log *log, herd_strings paths);
/* Returns the warning that says which files are protected and which are at risk, or NULL. */
const char *herd_rerun_end(herd_rerun *rerun, bool *exposed);
void herd_rerun_protect_log(herd_rerun *rerun);

#endif
