/* Making mixes, and storing them for ops that need a real matrix. */
#ifndef HERD_PROGRAM_MIX_H
#define HERD_PROGRAM_MIX_H

#include "program/program.h"

herd_mix herd_mix_zero(int rows, int cols);
herd_mix herd_mix_of(herd_view view);
herd_mix herd_mix_constant(int rows, int cols, float value);
herd_mix herd_mix_scaled(herd_mix mix, float scale);
herd_mix herd_mix_cols(herd_mix mix, int first, int count);

/* Adds a term. A full mix is first summed into scratch, so its sources must be ready. */
void herd_mix_add(herd_program *p, herd_mix *mix, herd_term term);
/* Adds all of `part` at (row, col), making the mix larger if need be. */
void herd_mix_place(herd_program *p, herd_mix *mix, herd_mix part, int row, int col);

/* The view that the mix merely repeats, or an absent one. */
herd_view herd_mix_plain(const herd_mix *mix);
/* Whether a view can be a fast operand of a matrix product in the given type. */
bool herd_is_aligned(herd_view view, herd_type type);

/* The mix as an aligned matrix of activations, or of the given type. It is copied only if it must
 * be, and then only once: so neither the result nor the sources may be written afterwards. */
herd_view herd_dense(herd_program *p, herd_mix mix);
herd_view herd_dense_of(herd_program *p, herd_type type, herd_mix mix);
/* Likewise, for ops that take a view of any alignment and type. */
herd_view herd_stored(herd_program *p, herd_mix mix);

/* The same memory in rows of `cols`, or an absent view if its rows have gaps or do not divide. */
herd_view herd_with_width(herd_view view, int cols);
/* The same elements in rows of `cols`, which divides the mix's width. */
herd_mix herd_reshaped(herd_program *p, herd_mix mix, int cols);
/* Likewise for a result: write to the view that `begin` returns, and then pass it to `end`. */
herd_view herd_reshape_begin(herd_program *p, herd_view y, int cols);
void herd_reshape_end(herd_program *p, herd_view y, herd_view reshaped);

#endif
