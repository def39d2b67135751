/* The runner's messages. Each is a type and some named fields (os/message.h).
 *
 *     herd run --- socket --- broker --- relay -- ssh --- agent --- shepherd --- bash
 *                                 \------------ (this PC) ---/
 *
 * A caller to the broker, once:
 *     call      the JOB fields, CALLER fields, first, last, skip*, gpus, memory, max-running, pc,
 *               rerun, nested
 *     survey    CALLER fields
 *     watch     CALLER fields: it stays connected after `finished`, to hear `stopped`
 *     stop
 * The broker to a caller:
 *     accepted
 *     warning   text
 *     ended     job, pc, local, status, problem, logged
 *     refused   text: the jobs that have not started never will
 *     stopped   by `herd stop`
 *     pc, card, running, waiting      the rows of a survey
 *     finished
 * The broker to an agent:
 *     lease     until: by the agent's clock, when its jobs must be dead unless more is heard;
 *               waits-for-cards: some job of the broker's does so for this PC's
 *     start     id, the JOB fields, job, remote, refresh, card*, uuid*, folder*; and to run a
 *               job again: rerun-of, fence, repeat, first, last, and age: seconds since the lost
 *               attempt began
 *     kill      id
 * An agent, or the ssh relay that leads to it, to the broker:
 *     hello     cores, memory, clock, and the fields of `busy`, with uuid*, name*, size* and card*
 *     beat      clock; others-wait: another runner waits for this PC's cards
 *     busy      busy*: cards on which something computes; age: seconds since the query began
 *     ended     id, status, problem, logged, folder*, warning*, exposed (cmd/fence.h)
 *     held      id, card: another runner has that card, so the job has not started
 *     unfit     id, problem: this PC cannot run that call's jobs
 *     down      problem, refused: from the relay
 *
 * JOB is dir, log, command, name, threads, umask, nice, uid and env*. CALLER is machines, herd,
 * group and env*. A star marks a field that repeats. */
#ifndef HERD_CMD_PROTOCOL_H
#define HERD_CMD_PROTOCOL_H

#include "base/log.h"

/* Raise the last number when a message changes its meaning. */
#define HERD_RUNNER_VERSION HERD_VERSION "-2"
/* An agent's first line is this and its version. A login script may print before it. */
#define HERD_AGENT_GREETING "herd-agent-version "
/* Holds the job's log name, in a job of the runner. */
#define HERD_JOB_LOG "HERD_JOB_LOG"

/* Starts the warning of a call whose jobs have waited for HERD_QUIET_WAIT seconds. */
#define HERD_WAITING_FOR "waiting for "

/* The exit status of herd run. Kaldi's retry.pl repeats a call after the first, and not after the
 * second. */
enum { HERD_CALL_FAILED = 1, HERD_CALL_CANCELLED = 2 };

/* These words are in the problem of a job that the share refuses because of its user id. */
#define HERD_OTHER_UID "your user id is"

/* Seconds. */
#define HERD_QUIET_WAIT 5.0
#define HERD_BEAT_PERIOD 0.5
#define HERD_TERM_GRACE 1.0 /* From SIGTERM to SIGKILL. */
#define HERD_KILL_TIME 2.0  /* From the end of a lease, or an order to kill, to a dead job. */

/* The runner's own processes, as `herd serve` starts them. */
void herd_serve_broker(herd_ctx *cx);
void herd_serve_agent(herd_ctx *cx, bool remote);
/* `address` is as in the machines file; `herd` is the program's path on that PC. */
void herd_serve_ssh_relay(herd_ctx *cx, const char *address, const char *herd);

#endif
