/* What the runner's own processes (broker, ssh relay, agent and shepherd) have in common. */
#ifndef HERD_CMD_DAEMON_H
#define HERD_CMD_DAEMON_H

#include "os/process.h"

/* The broker's name in `ps`. A broker outlives the job that happened to start it. */
#define HERD_BROKER_NAME "herd-broker"

/* The options that start this build of Herd as `argv`, which begins "herd", "serve". The process
 * has its own session, works in / and holds no descriptors but the three given. */
herd_spawn_options herd_server_options(const char *const *argv, int in, int out, int errors);

/* Seconds on a clock that goes on while the PC is suspended. */
double herd_lease_clock(void);

#endif
