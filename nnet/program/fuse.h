/* Rewrites patterns in a program into fewer passes over memory. The list as written is always
 * valid, and is what the fused one is tested against. */
#ifndef HERD_PROGRAM_FUSE_H
#define HERD_PROGRAM_FUSE_H

#include "program/program.h"

/* Ops that it makes needless stay in the list, for herd_program_finish to drop. */
void herd_fuse(herd_program *p);

#endif
