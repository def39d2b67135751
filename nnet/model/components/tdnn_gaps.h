/* Kaldi computes a Tdnn on an evenly spaced grid through its frames, from whatever inputs the real
 * frames need. The gaps have no derivative, but natural gradient counts their rows. */
#ifndef HERD_MODEL_COMPONENTS_TDNN_GAPS_H
#define HERD_MODEL_COMPONENTS_TDNN_GAPS_H

#include "model/device/hooks.h"

/* Gives x and dy rows for any gaps, and may change the order of their rows. x is io->x, perhaps
 * with a column of ones, and dy is one view. */
void herd_add_tdnn_gaps(herd_program *p, const herd_pass *io, herd_ints offsets, herd_mix *x,
                        herd_mix *dy);

#endif
