/* A matrix in the form that it is stored in: plain, compressed or sparse (Kaldi's GeneralMatrix).
 * It is a view; functions that make one put its data in an arena, and give {0} on failure. */
#ifndef HERD_IO_GENERAL_MATRIX_H
#define HERD_IO_GENERAL_MATRIX_H

#include "base/arena.h"
#include "base/mat.h"
#include "io/in.h"
#include "io/out.h"

typedef enum {
    HERD_PLAIN,     /* Floats, row by row. */
    HERD_QUARTILES, /* Four 16-bit quartiles for each column, then bytes column by column. */
    HERD_16_BIT,    /* Equal steps from .min to .min + .range, row by row. */
    HERD_8_BIT,
    HERD_SPARSE,
} herd_packing;

typedef struct {
    int col;
    float value;
} herd_entry;

typedef struct {
    herd_packing packing;
    int rows, cols;
    float min, range;
    const void *data;  /* If compressed, with 3 readable bytes after it. If sparse, herd_entry. */
    const int *starts; /* Sparse row r is data[starts[r] .. starts[r + 1]). */
} herd_packed;

/* A sparse matrix with no stated width: .cols is 0, and a row may repeat a column. */
typedef herd_packed herd_posterior;

static inline bool herd_is_compressed(const herd_packed *m) {
    return m->packing != HERD_PLAIN && m->packing != HERD_SPARSE;
}

/* The size of .data. */
size_t herd_packed_size(const herd_packed *m);

/* Every column of a sparse result is in range. */
herd_packed herd_read_packed(herd_in *in, herd_arena *arena);
void herd_write_packed(herd_out *out, const herd_packed *m);
herd_posterior herd_read_posterior(herd_in *in, herd_arena *arena);

/* A view of a matrix whose rows are contiguous. */
herd_packed herd_plain(herd_mat m);
/* Compresses as Kaldi does by default: quartiles above 8 rows, and otherwise 16 bits. */
herd_packed herd_compress(herd_ctx *cx, herd_arena *arena, herd_mat m);
herd_packed herd_compress_as(herd_ctx *cx, herd_arena *arena, herd_mat m, herd_packing packing);
/* Rows first .. first + count - 1 in the same packing; the edge rows stand in for those outside.
 * As in Kaldi, fewer than 8 rows of quartiles are compressed again to 16 bits. */
herd_packed herd_packed_rows(herd_ctx *cx, herd_arena *arena, const herd_packed *m, int first,
                             int count);
/* The listed rows. As in Kaldi, a compressed matrix gives a plain one. */
herd_packed herd_packed_pick(herd_ctx *cx, herd_arena *arena, const herd_packed *m, const int *rows,
                             int count);
/* Matrices of one size, one below the other: sparse if all are, and otherwise plain. */
herd_packed herd_packed_stack(herd_ctx *cx, herd_arena *arena, const herd_packed *parts, int count);
/* Multiplies the values in place. */
void herd_packed_scale(herd_packed *m, float scale);

/* Writes row rows[i] of m to row i of `out`, with exactly Kaldi's values. NULL means 0, 1, 2... */
void herd_expand_rows(const herd_packed *m, const int *rows, herd_mat out);
/* The whole matrix, owned by cx. */
herd_mat herd_expand(herd_ctx *cx, const herd_packed *m);

#endif
