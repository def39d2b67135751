/* The processes that a job leaves in the background when its shell has ended. */
#ifndef HERD_CMD_LEFTOVERS_H
#define HERD_CMD_LEFTOVERS_H

#include <sys/types.h>

#include "base/ctx.h"

typedef struct {
    const char *names; /* Of those that are no daemons, or "". */
    /* One of them reads a pipe that has no writer left, as `>(gzip >out)` does, and so will end. */
    bool finishing;
    /* One of them has a file other than the log open for writing, or is a shell and so may have
     * commands left to run. */
    bool writing;
} herd_leftovers;

/* Looks at this process's children. A daemon is one that has left the job's session. */
herd_leftovers herd_leftovers_find(herd_ctx *cx, pid_t session, int log_fd);

#endif
