/* A scratch buffer is live from the first op that uses it to the last. */
#ifndef HERD_PROGRAM_LIFETIMES_H
#define HERD_PROGRAM_LIFETIMES_H

#include "program/program.h"

/* Drops the ops that write only buffers that nothing reads. */
void herd_drop_unused_ops(herd_program *p);
/* Sets each buffer's first_op and last_op, and returns the most bytes of scratch that are live at
 * once. Unless `at` is NULL, *at gets the first op at which they are. */
size_t herd_live_peak(herd_program *p, int *at);

#endif
