/* Reads logs, which a crash or a power cut may have damaged. */
#ifndef HERD_STEPS_REPORT_LOG_FILE_H
#define HERD_STEPS_REPORT_LOG_FILE_H

#include "base/ctx.h"

/* The file's text, with a line break for each zero byte, or "" if the file cannot be read. It never
 * fails cx. */
const char *herd_read_log_file(herd_ctx *cx, const char *path);

#endif
