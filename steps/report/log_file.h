/* Reads logs, which a crash or a power cut may have damaged. */
#ifndef HERD_STEPS_REPORT_LOG_FILE_H
#define HERD_STEPS_REPORT_LOG_FILE_H

#include "base/ctx.h"

/* A longer time without any job is taken for a pause. */
enum { HERD_LONGEST_IDLE_SECONDS = 60 };

/* The file's text, with a line break for each zero byte, or "" if the file cannot be read. It never
 * fails cx. */
const char *herd_read_log_file(herd_ctx *cx, const char *path);
/* The names in a folder that match an extended shell pattern, in version order. A folder that
 * cannot be read has none. */
herd_strings herd_names_in(herd_ctx *cx, const char *folder, const char *pattern);

/* The number after the last occurrence of some words, or NaN. */
double herd_number_after(const char *text, const char *words);
/* A job's start in seconds, or NaN. Its zone is dropped, since only differences matter. */
double herd_log_start(const char *text);

#endif
