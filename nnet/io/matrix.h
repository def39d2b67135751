/* Kaldi's dense vectors and matrices. Each reader takes text and either width, the matrix readers
 * take the compressed forms too, and the result belongs to in->cx. */
#ifndef HERD_IO_MATRIX_H
#define HERD_IO_MATRIX_H

#include "base/mat.h"
#include "io/in.h"
#include "io/out.h"

herd_vec herd_read_vec(herd_in *in);
herd_dvec herd_read_dvec(herd_in *in);
herd_mat herd_read_mat(herd_in *in);
herd_dmat herd_read_dmat(herd_in *in);
/* A packed symmetric matrix (Kaldi's SpMatrix), with both triangles filled in. */
herd_dmat herd_read_symmetric(herd_in *in);

void herd_write_vec(herd_out *out, herd_vec v);
void herd_write_dvec(herd_out *out, herd_dvec v);
void herd_write_mat(herd_out *out, herd_mat m);
void herd_write_dmat(herd_out *out, herd_dmat m);
/* Packs the lower triangle, as doubles if `wide` and otherwise as floats. */
void herd_write_symmetric(herd_out *out, herd_dmat m, bool wide);

/* Whole files. A matrix's name may end in a range: [first:last] or [first:last,first:last]. */
herd_vec herd_load_vec(herd_ctx *cx, const char *rxfilename);
herd_mat herd_load_mat(herd_ctx *cx, const char *rxfilename);

/* Cuts a trailing [range] off `name`, in place, and returns what was between the brackets; NULL if
 * there is none. */
char *herd_split_range(char *name);
/* The part of m or v that such a range names. */
herd_mat herd_mat_range(herd_ctx *cx, herd_mat m, const char *range);
herd_vec herd_vec_range(herd_ctx *cx, herd_vec v, const char *range);

#endif
