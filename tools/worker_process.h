/* The hooks by which nnet/distributed ends a worker's process and sets its environment. */
#ifndef HERD_TOOLS_WORKER_PROCESS_H
#define HERD_TOOLS_WORKER_PROCESS_H

#include "distributed/member.h"

/* Ends the process after removing its unfinished files, and sets variables in its environment. */
extern const herd_process_hooks herd_worker_process;

#endif
