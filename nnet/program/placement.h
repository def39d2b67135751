/* Gives each scratch buffer of a program its offset in the arena.
 *
 * Buffers that are never live together may share memory, but that makes their ops wait for each
 * other. So a device that runs ops side by side shares only as much as its room demands. If the
 * closest packing does not fit either, activations are recomputed (program/recompute.h). None of
 * this changes a result. */
#ifndef HERD_PROGRAM_PLACEMENT_H
#define HERD_PROGRAM_PLACEMENT_H

#include "program/program.h"

/* Places the scratch after the first p->arena_size bytes, and adds its size to that. The result is
 * above p->room if no way to fit was found. */
void herd_place_scratch(herd_program *p);

#endif
