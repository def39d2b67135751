/* A job's log, with the header and footer that Kaldi's queue.pl and ssh.pl write. Open it, add any
 * notes, let the job write to `fd`, and close it. */
#ifndef HERD_OS_JOB_LOG_H
#define HERD_OS_JOB_LOG_H

#include <time.h>

#include "base/ctx.h"

typedef struct {
    herd_ctx *cx;
    const char *path;
    int fd;
    time_t started;
    bool refused; /* It could not be made for want of permission. */
} herd_job_log;

/* Makes the folder, empties the file and writes the header. */
herd_job_log herd_job_log_open(herd_ctx *cx, const char *path, const char *command);
/* Adds a line that starts with "# ". */
void herd_job_log_note(herd_job_log *log, const char *format, ...) HERD_PRINTF(2, 3);
/* Writes the footer, and fails unless the whole log has reached its server. */
void herd_job_log_close(herd_job_log *log, int threads, int status);

/* The status in the footer of a log of Herd's or of any Kaldi runner's, or -1 if there is none. */
int herd_job_log_status(const char *path);

#endif
