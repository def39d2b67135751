/* A shell command at the other end of a pipe, as in the names `command |` and `| command`.
 *
 * Call order: herd_pipe_start, close the descriptor that it returned, then herd_pipe_wait or
 * herd_pipe_abandon. */
#ifndef HERD_IO_PIPE_H
#define HERD_IO_PIPE_H

#include <sys/types.h>

#include "base/ctx.h"

typedef struct {
    const char *text;
    pid_t pid;  /* 0 when none is running. */
    int report; /* Where the shell lists the status of each stage. */
} herd_pipe;

/* Returns our end of the command's standard input if `writing`, else of its standard output; -1 on
 * failure. `text` is borrowed. */
int herd_pipe_start(herd_ctx *cx, herd_pipe *command, const char *text, bool writing);
/* Waits for the command. A failed stage fails cx, but death by SIGPIPE is forgiven where a later
 * stage succeeded; `unwanted` says that the caller was that later stage. */
void herd_pipe_wait(herd_ctx *cx, herd_pipe *command, bool unwanted);
void herd_pipe_abandon(herd_pipe *command);

/* Lets a pipe hold more, which saves switches between its ends. Harmless on other files. */
void herd_widen_pipe(int fd);

#endif
