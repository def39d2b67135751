/* A shepherd is the process that looks after one job, from its log's header to the death of its
 * last descendant. Everything that can hang on a shared folder happens here and not in the agent.
 */
#ifndef HERD_CMD_SHEPHERD_H
#define HERD_CMD_SHEPHERD_H

#include "os/message.h"

/* Runs the job of a `start` message and returns the reply: `ended`, `held` or `unfit`.
 *
 * SIGTERM cancels the job; the caller has blocked it and SIGCHLD. When herd_lease_clock passes
 * *lease, which the agent keeps raising, the job may be running elsewhere already: the shepherd
 * kills it and exits without touching the log. */
herd_msg *herd_shepherd_run(herd_ctx *cx, const herd_msg *start, const _Atomic double *lease);

#endif
