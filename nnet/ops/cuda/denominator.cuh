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

    HERD_DEVICE strip(const herd_den_trellis &trellis)
        : row(blockIdx.x), first_pdf(blockIdx.y * STRIP), lanes(herd_den_lanes(trellis.sequences)) {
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

#define EACH_LANE_QUAD(n, c, count) \
    for (int n = threadIdx.x / HERD_WARP, c = threadIdx.x % HERD_WARP * 4; n < (count); \
         n += HERD_BLOCK / HERD_WARP)
#define EACH_SLOT_PDF(c, n, lanes) \
    for (int c = threadIdx.x / SLOT, n = threadIdx.x % SLOT * 4; c < STRIP && n < (lanes); \
         c += HERD_BLOCK / SLOT)

#endif
