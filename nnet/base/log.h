/* Log lines in the shape that Kaldi's scripts parse:
 *     LOG (program[version]:function():file:line) text
 * The prefix is one word after the severity, because recipes pick values by word position. */
#ifndef HERD_BASE_LOG_H
#define HERD_BASE_LOG_H

#include "base/ctx.h"

#define HERD_VERSION "0.1.0"

/* Ends the refusal of something that Kaldi's program of the same name does. Each use has a case in
 * tests/programs/test_messages.py, which tries it on Kaldi. */
#define HERD_USE_KALDI \
    "Kaldi can do this: set HERD=0 to use its programs, under its own driver and not herd train"
/* Ends the refusal of the index x, with which Kaldi too fails unless the two sides agree. */
#define HERD_NO_X_INDEX \
    "Herd has no index x. If the examples have each x that the network reads, " HERD_USE_KALDI

/* Levels above 0 are verbose and print as VLOG[level]. */
enum { HERD_LEVEL_ERROR = -2, HERD_LEVEL_WARNING = -1, HERD_LEVEL_LOG = 0 };

typedef struct {
    const char *program;
    int verbose;
    int fd; /* Standard error, unless redirected. */
} herd_log_settings;

/* The settings of this thread: the process's, unless it has borrowed others. Change the process's
 * before starting threads. */
#define herd_logging (*herd_log_settings_here())
herd_log_settings *herd_log_settings_here(void);
/* Makes this thread log with `settings`. NULL restores the process's settings. */
void herd_log_borrow(herd_log_settings *settings);

/* Writes one line with one write(). Call it directly where scripts match Kaldi's function and file
 * names in the prefix. */
void herd_log_at(int level, const char *function, const char *file, int line, const char *format,
                 ...) HERD_PRINTF(5, 6);

#define HERD_VLOG(level, ...) herd_log_at(level, __func__, __FILE__, __LINE__, __VA_ARGS__)
#define HERD_LOG(...) HERD_VLOG(HERD_LEVEL_LOG, __VA_ARGS__)
#define HERD_WARN(...) HERD_VLOG(HERD_LEVEL_WARNING, __VA_ARGS__)

/* Seconds on a monotonic clock. */
double herd_now(void);

#endif
