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
    /* As HERD_QUARTILES, but the bytes go row by row, so that a few rows are quick to take out. It
     * exists only in memory and in the cache, and is written as HERD_QUARTILES. */
    HERD_QUARTILE_ROWS,
} herd_matrix_format;

typedef struct {
    int col;
    float value;
} herd_entry;

typedef struct {
    herd_matrix_format format;
    int rows, cols;
    float min, range;
    const void *data;  /* If compressed, with 3 readable bytes after it. If sparse, herd_entry. */
    const int *starts; /* Sparse row r is data[starts[r] .. starts[r + 1]). */
} herd_general_matrix;

/* A sparse matrix with no stated width: .cols is 0, and a row may repeat a column. */
typedef herd_general_matrix herd_posterior;

static inline bool herd_is_compressed(const herd_general_matrix *m) {
    return m->format != HERD_PLAIN && m->format != HERD_SPARSE;
}

/* The size of .data. */
size_t herd_general_matrix_size(const herd_general_matrix *m);

/* Reads a matrix in any format. Every column index of a sparse result is in range. */
herd_general_matrix herd_read_general_matrix(herd_in *in, herd_arena *arena);
void herd_write_general_matrix(herd_out *out, const herd_general_matrix *m);
herd_posterior herd_read_posterior(herd_in *in, herd_arena *arena);

/* A view of a matrix whose rows are contiguous. */
herd_general_matrix herd_plain(herd_mat m);
/* Compresses as Kaldi does by default: quartiles above 8 rows, and otherwise 16 bits. */
herd_general_matrix herd_compress(herd_ctx *cx, herd_arena *arena, herd_mat m);
herd_general_matrix herd_compress_as(herd_ctx *cx, herd_arena *arena, herd_mat m,
                                     herd_matrix_format format);
/* Rows first .. first + count - 1 in the same format; the edge rows stand in for those outside. As
 * in Kaldi, fewer than 8 rows of quartiles are compressed again to 16 bits. */
herd_general_matrix herd_general_matrix_rows(herd_ctx *cx, herd_arena *arena,
                                             const herd_general_matrix *m, int first, int count);
/* The listed rows. As in Kaldi, a compressed matrix gives a plain one. */
herd_general_matrix herd_general_matrix_pick(herd_ctx *cx, herd_arena *arena,
                                             const herd_general_matrix *m, const int *rows,
                                             int count);
/* Matrices of one size, one below the other: sparse if all are, and otherwise plain. */
herd_general_matrix herd_general_matrix_stack(herd_ctx *cx, herd_arena *arena,
                                              const herd_general_matrix *parts, int count);
/* Makes HERD_QUARTILES into HERD_QUARTILE_ROWS, or the reverse, with the result's data in `room`.
 */
herd_general_matrix herd_reorder_quartiles(const herd_general_matrix *m, void *room);
/* Multiplies the values in place. */
void herd_general_matrix_scale(herd_general_matrix *m, float scale);

/* Writes row rows[i] of m to row i of `out`, with exactly Kaldi's values. If `rows` is NULL, the
 * rows are taken in order. */
void herd_decompress_rows(const herd_general_matrix *m, const int *rows, herd_mat out);
/* The whole matrix, owned by cx. */
herd_mat herd_decompress(herd_ctx *cx, const herd_general_matrix *m);

#endif
