/* The tiled matrices of the chain denominator, which ops/defs/denominator.h defines. Eight threads,
 * a slot, hold a tile's sequences, so an item's lanes are one cache line. */
#ifndef HERD_OPS_CUDA_DENOMINATOR_CUH
#define HERD_OPS_CUDA_DENOMINATOR_CUH

#include "ops/cuda/reduce.cuh"

enum {
    SLOT = HERD_MOST_LANES / 4,
    STRIP = 128, /* The pdfs that a block turns from rows into lanes, or back. */
};

/* A thread's four lanes of each item of a tiled row. In a narrow tile, threads beyond its lanes
 * repeat the work of others. */
struct lanes_of {
    herd_quad *quads;
    int step;
    HERD_DEVICE lanes_of(float *row, int lanes)
        : quads((herd_quad *)row + (threadIdx.x & (lanes / 4 - 1))), step(lanes / 4) {}
    HERD_DEVICE herd_quad &operator[](int item) const {
        return quads[item * step];
    }
};

/* Some pdfs of the sequences of one row of a tiled matrix. */
struct strip {
    int row, first_pdf, lanes, first_row, rows;

    /* The strips of a row are neighbours in the grid, because they read many of the same lines. */
    HERD_DEVICE strip(const herd_den_trellis &trellis, int pdfs)
        : row(blockIdx.x / herd_blocks(pdfs, STRIP)),
          first_pdf(blockIdx.x % herd_blocks(pdfs, STRIP) * STRIP),
          lanes(herd_den_lanes(trellis.sequences)) {
        int first = row / trellis.frames * lanes;
        first_row = row % trellis.frames * trellis.sequences + first;
        rows = min(lanes, trellis.sequences - first);
    }
    /* The odd width keeps a slot's lanes in different banks. */
    HERD_DEVICE float &at(int lane, int pdf) const {
        __shared__ float values[HERD_MOST_LANES][STRIP + 1];
        return values[lane][pdf];
    }
};

enum {
    STRIP_WARPS = HERD_BLOCK / HERD_WARP,
    OWN_LANES = HERD_MOST_LANES / STRIP_WARPS, /* The rows of a strip that a warp takes. */
};

/* A thread's quads of a strip of a time-major matrix without a loss scale. Their loads start
 * together. Places outside the matrix hold some other quad. */
template <int TYPE> struct strip_rows {
    herd_vector<TYPE == HERD_ANY_TYPE ? HERD_F32 : TYPE> stored[OWN_LANES];

    HERD_DEVICE strip_rows(const herd_view &m, const strip &s) {
        int c = min(s.first_pdf + (int)threadIdx.x % HERD_WARP * 4, (m.cols - 1) & ~3);
        HERD_UNROLLED (k, OWN_LANES) {
            int r = s.first_row + min((int)threadIdx.x / HERD_WARP + k * STRIP_WARPS, s.rows - 1);
            if constexpr (TYPE == HERD_ANY_TYPE)
                stored[k] = herd_load(m, r, c);
            else
                stored[k] = ((const herd_vector<TYPE> *)m.v)[((ptrdiff_t)r * m.stride + c) / 4];
        }
    }
    HERD_DEVICE herd_quad operator[](int k) const {
        return herd_unpack < TYPE == HERD_ANY_TYPE ? HERD_F32 : TYPE > (stored[k]);
    }
};

/* Quad k of a thread lies in lane n, at pdf c of the strip. */
#define EACH_LANE_QUAD(k, n, c, count) \
    HERD_UNROLLED (k, OWN_LANES) \
        if (int n = threadIdx.x / HERD_WARP + k * STRIP_WARPS, c = threadIdx.x % HERD_WARP * 4; \
            n < (count))
#define EACH_SLOT_PDF(c, n, lanes) \
    for (int c = threadIdx.x / SLOT, n = threadIdx.x % SLOT * 4; c < STRIP && n < (lanes); \
         c += HERD_BLOCK / SLOT)

#endif
