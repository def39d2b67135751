/* Trades time for memory (rematerialisation). A buffer that lies unused while the most memory is
 * live is given up, and its ops are repeated just before its next use. They read the same bytes and
 * the same random keys, so they write the same bytes. */
#ifndef HERD_PROGRAM_RECOMPUTE_H
#define HERD_PROGRAM_RECOMPUTE_H

#include "program/program.h"

/* Gives up buffers, those that free the most for the least work first, until the live peak is at
 * most `target` or can fall no further. Updates p->live_peak and p->recomputed. False, with the
 * program as it was, if the peak cannot be lowered at all. */
bool herd_recompute(herd_program *p, size_t target);

#endif
