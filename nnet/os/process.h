/* What the runner's processes need in order to start, find and end one another. */
#ifndef HERD_OS_PROCESS_H
#define HERD_OS_PROCESS_H

#include <sys/types.h>

#include "base/ctx.h"

/* The broker's name in `ps`. A broker outlives the job that happened to start it. */
#define HERD_BROKER_NAME "herd-broker"

/* Closes every descriptor from `first` up. */
void herd_close_from(int first);
/* Unblocks all signals and gives them their default actions. */
void herd_reset_signals(void);
/* For a child: leaves the session and the folder, takes these three descriptors as its only ones
 * and becomes `herd serve ARGS...`. `args` and `env` end with NULL. */
_Noreturn void herd_become_server(const int fds[3], const char *const *args, char *const *env);

/* This process's children, without any broker. */
herd_ints herd_children(herd_ctx *cx);
/* Signals the child, and its group if it leads one. */
void herd_signal_child(pid_t child, int number);

/* Seconds on a clock that goes on while the PC is suspended. */
double herd_lease_clock(void);

#endif
