/* Expands compressed and sparse matrices to floats. Each product and sum is rounded where Kaldi
 * rounds it, in a statement of its own so that no compiler fuses them. */
#include <string.h>

#include "io/quartiles.h"

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define FOR_EACH_CPU __attribute__((target_clones("avx2", "default")))
#else
#define FOR_EACH_CPU
#endif

enum { LANES = 8 };
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));
typedef int ints __attribute__((vector_size(LANES * sizeof(int))));

#define CHOOSE(mask, yes, no) ((floats)(((mask) & (ints)(yes)) | (~(mask) & (ints)(no))))

/* Expands LANES columns at once; `width` of them exist. Where the bytes lie column by column, one
 * 32-bit load from each column serves four rows. */
static inline __attribute__((always_inline)) void expand_columns(const herd_general_matrix *m,
                                                                 const int *rows, herd_mat out,
                                                                 int col, int width, bool by_rows) {
    const herd_quartiles *quartiles = (const herd_quartiles *)m->data + col;
    const uint8_t *columns[LANES];
#pragma GCC unroll 8
    for (int lane = 0; lane < LANES; lane++)
        columns[lane] = herd_quartile_column(m, col + HERD_MIN(lane, width - 1));
    int w[2 * LANES] = {0};
    memcpy(w, quartiles, width * sizeof *quartiles);
    const ints pairs[2] = {{w[0], w[2], w[4], w[6], w[8], w[10], w[12], w[14]},
                           {w[1], w[3], w[5], w[7], w[9], w[11], w[13], w[15]}};
    floats p[4];
#pragma GCC unroll 4
    for (int q = 0; q < 4; q++) {
        floats codes = __builtin_convertvector(pairs[q / 2] >> q % 2 * 16 & 0xffff, floats);
        floats above_min = herd_quartile_step(m) * codes;
        p[q] = m->min + above_min;
    }
    floats low_step = (p[1] - p[0]) / 64, middle_step = (p[2] - p[1]) / 128, top = p[3] - p[2];
    doubles top_start = __builtin_convertvector(p[2], doubles);

    ints four_rows = {0};
    for (int i = 0, loaded = -4; i < out.rows; i++) {
        int row = rows ? rows[i] : i;
        if (!by_rows && (unsigned)(row - loaded) >= 4) {
            loaded = row;
#pragma GCC unroll 8
            for (int lane = 0; lane < LANES; lane++) {
                int bytes;
                memcpy(&bytes, columns[lane] + row, sizeof bytes);
                four_rows[lane] = bytes;
            }
        }
        ints code = by_rows ? (ints){0} : four_rows >> 8 * (row - loaded) & 255;
#pragma GCC unroll 8
        for (int lane = 0; by_rows && lane < width; lane++)
            code[lane] = herd_quartile_row(m, row)[col + lane];
        floats x = __builtin_convertvector(code, floats);
        floats low = low_step * x, middle = middle_step * (x - 64);
        doubles high = __builtin_convertvector(top * (x - 192), doubles) * (1 / 63.0);
        floats value = CHOOSE(code > 64, p[1] + middle, p[0] + low);
        value = CHOOSE(code > 192, __builtin_convertvector(top_start + high, floats), value);
        memcpy(herd_at(out, i, col), &value, width * sizeof(float));
    }
}

FOR_EACH_CPU static void expand_quartiles(const herd_general_matrix *m, const int *rows,
                                          herd_mat out) {
    bool by_rows = m->format == HERD_QUARTILE_ROWS;
    if (m->cols < LANES)
        expand_columns(m, rows, out, 0, m->cols, by_rows);
    else if (by_rows)
        for (int col = 0; col < m->cols; col += LANES)
            expand_columns(m, rows, out, HERD_MIN(col, m->cols - LANES), LANES, true);
    else
        for (int col = 0; col < m->cols; col += LANES)
            expand_columns(m, rows, out, HERD_MIN(col, m->cols - LANES), LANES, false);
}

FOR_EACH_CPU static void expand_steps(const herd_general_matrix *m, int row, float *out) {
    bool wide = m->format == HERD_16_BIT;
    float min = m->min, step = (float)(m->range * (wide ? 1 / 65535.0 : 1 / 255.0));
    int cols = m->cols;
    const uint16_t *words = (const uint16_t *)m->data + (wide ? (size_t)row * cols : 0);
    const uint8_t *bytes = (const uint8_t *)m->data + (size_t)row * cols;
    if (wide) {
#pragma omp simd
        for (int c = 0; c < cols; c++) {
            float above_min = (float)words[c] * step;
            out[c] = min + above_min;
        }
    } else {
#pragma omp simd
        for (int c = 0; c < cols; c++) {
            float above_min = (float)bytes[c] * step;
            out[c] = min + above_min;
        }
    }
}

static void expand_sparse(const herd_general_matrix *m, int row, float *out) {
    const herd_entry *entries = m->data;
    memset(out, 0, m->cols * sizeof *out);
    for (int i = m->starts[row]; i < m->starts[row + 1]; i++)
        out[entries[i].col] = entries[i].value;
}

void herd_decompress_rows(const herd_general_matrix *m, const int *rows, herd_mat out) {
    if (herd_has_quartiles(m)) {
        expand_quartiles(m, rows, out);
        return;
    }
    for (int i = 0; i < out.rows; i++) {
        int row = rows ? rows[i] : i;
        if (m->format == HERD_PLAIN)
            memcpy(herd_at(out, i, 0), (const float *)m->data + (size_t)row * m->cols,
                   m->cols * sizeof(float));
        else if (m->format == HERD_SPARSE)
            expand_sparse(m, row, herd_at(out, i, 0));
        else
            expand_steps(m, row, herd_at(out, i, 0));
    }
}

herd_mat herd_decompress(herd_ctx *cx, const herd_general_matrix *m) {
    herd_mat out = herd_mat_new(cx, m->rows, m->cols);
    if (out.v)
        herd_decompress_rows(m, NULL, out);
    return out;
}
