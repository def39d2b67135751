/* What a program lets nnet/distributed do to the process of a worker. */
#ifndef HERD_TOOLS_WORKER_PROCESS_H
#define HERD_TOOLS_WORKER_PROCESS_H

#include "distributed/member.h"

/* Ends the process after removing its unfinished files, and sets variables in its environment. */
extern const herd_process_hooks herd_worker_process;

#endif
