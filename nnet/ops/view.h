/* What ops work on: views of device memory, and mixes of views. Kernels include this too. */
#ifndef HERD_OPS_VIEW_H
#define HERD_OPS_VIEW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define HERD_INLINE static __host__ __device__ __forceinline__
#else
#define HERD_INLINE static inline __attribute__((always_inline, unused))
#endif

typedef enum { HERD_F32, HERD_I32, HERD_F64, HERD_BF16, HERD_F16 } herd_type;

/* FP16's range is too narrow for derivatives as they come, so they are stored multiplied by a power
 * of two. Loads, stores and matrix products apply it, and so an op sees only true values. This lies
 * on the device, and program/loss_scale.h changes it between steps. */
typedef struct {
    float scale, inverse;
    float target; /* What the largest stored value should be. */
    float peak;   /* Each store raises this to the size of what it stored, if that is finite. */
} herd_loss_scale;

/* Buffers are padded to a multiple of this, because tensor cores are 2 to 3 times slower on other
 * sizes. Padding is always zero: a matrix product may run over it, and nothing else touches it. */
enum { HERD_PAD = 16 };

/* A row-major matrix. {0} is "absent". */
typedef struct {
    void *v;
    int rows, cols, stride;
    uint8_t type, pad_rows, pad_cols;
    herd_loss_scale *loss_scale; /* Only for derivatives in FP16. */
} herd_view;

HERD_INLINE int herd_round_up(int n, int multiple) {
    return (n + multiple - 1) / multiple * multiple;
}

HERD_INLINE int herd_type_size(int type) {
    return type >= HERD_BF16 ? 2 : type == HERD_F64 ? 8 : 4;
}

HERD_INLINE void *herd_element(herd_view m, int row, int col) {
    return (char *)m.v + ((ptrdiff_t)row * m.stride + col) * herd_type_size(m.type);
}

HERD_INLINE float *herd_floats(herd_view m, int row) {
    return (float *)m.v + (ptrdiff_t)row * m.stride;
}

HERD_INLINE double *herd_doubles(herd_view m, int row) {
    return (double *)m.v + (ptrdiff_t)row * m.stride;
}

HERD_INLINE herd_view herd_rows(herd_view m, int first, int count) {
    if (!m.v)
        return m;
    if (first + count != m.rows)
        m.pad_rows = 0;
    m.v = herd_element(m, first, 0);
    m.rows = count;
    return m;
}

HERD_INLINE herd_view herd_cols(herd_view m, int first, int count) {
    if (!m.v)
        return m;
    if (first + count != m.cols)
        m.pad_cols = 0;
    m.v = herd_element(m, 0, first);
    m.cols = count;
    return m;
}

HERD_INLINE bool herd_same_view(herd_view a, herd_view b) {
    return a.v == b.v && a.rows == b.rows && a.cols == b.cols && a.stride == b.stride;
}

/* `scale` times src, placed at (row, col) of a mix and `rows` tall. Without src.v it is the
 * constant `scale`, src.cols wide.
 *
 * Without a map, rows correspond one to one. With one, they come in frames of the mix's `sequences`
 * rows, and frame f is the sum of src's frames map[map[f]] to map[map[f + 1] - 1]. */
typedef struct {
    herd_view src;
    const int *map;
    int row, rows, col;
    float scale;
} herd_term;

/* The rows of a term's source that make up one row of its mix. */
typedef struct {
    const int *frames;
    int count, sequences, offset;
} herd_sources;

HERD_INLINE herd_sources herd_sources_of(const herd_term *term, int sequences, int mix_row) {
    herd_sources sources = {NULL, 1, sequences, mix_row - term->row};
    if (term->map) {
        const int *range = term->map + sources.offset / sequences;
        sources.frames = term->map + range[0];
        sources.count = range[1] - range[0];
        sources.offset %= sequences;
    }
    return sources;
}

HERD_INLINE int herd_source_row(herd_sources sources, int i) {
    return sources.offset + (sources.frames ? sources.frames[i] * sources.sequences : 0);
}

enum { HERD_MAX_TERMS = 8 };

/* A matrix that is not stored: the sum of its terms, and zero where there are none. Any descriptor
 * is a mix, and so is its derivative. Ops read mixes in place, so splicing seldom costs a copy. */
typedef struct {
    int rows, cols, sequences, count;
    herd_term terms[HERD_MAX_TERMS];
} herd_mix;

#endif
