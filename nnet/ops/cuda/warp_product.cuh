/* A warp's product of 16 rows in shared memory with 32 columns of weights that it keeps, as a rule
 * in its registers. Both are 16-bit, and the depth comes in slices of 32.
 *
 * The weights are the left operand of mma.cuh. Thread 4 g + t has columns 4 g .. 4 g + 3 of the
 * weights and of the result, and depths 8 t .. 8 t + 7 of a slice, so all its loads are vectors. */
#ifndef HERD_OPS_CUDA_WARP_PRODUCT_CUH
#define HERD_OPS_CUDA_WARP_PRODUCT_CUH

#include "ops/cuda/mma.cuh"

enum { HERD_TILE_ROWS = 16, HERD_SLICE = 32 };

/* A thread's share of 32 by 32 weights. */
struct herd_weight_slice {
    uint4 fragments[2][2]; /* By the half of its depths, and the half of its columns. */
};

/* From each of the thread's columns, with two depths to a word. */
HERD_DEVICE herd_weight_slice herd_slice_from(const uint4 *column) {
    herd_weight_slice slice;
    HERD_UNROLLED (m, 2) {
        uint4 even = column[2 * m], odd = column[2 * m + 1];
        slice.fragments[0][m] = make_uint4(even.x, odd.x, even.y, odd.y);
        slice.fragments[1][m] = make_uint4(even.z, odd.z, even.w, odd.w);
    }
    return slice;
}

/* The slice that starts at (row, col) of an aligned matrix, or zeros if that lies outside it. */
HERD_DEVICE herd_weight_slice herd_load_slice(const herd_view &m, int row, int col) {
    if (row >= m.rows || col >= m.cols)
        return {};
    int lane = threadIdx.x % HERD_WARP;
    const uint16_t *first =
        (const uint16_t *)m.v + (ptrdiff_t)(row + lane % 4 * 8) * m.stride + col + lane / 4 * 4;
    uint2 rows[8];
    HERD_UNROLLED (k, 8)
        rows[k] = *(const uint2 *)(first + (ptrdiff_t)k * m.stride);
    uint4 columns[4];
    HERD_UNROLLED (j, 4) {
        auto pair = [&](int k) {
            return __byte_perm(j < 2 ? rows[k].x : rows[k].y, j < 2 ? rows[k + 1].x : rows[k + 1].y,
                               j % 2 ? 0x7632 : 0x5410);
        };
        columns[j] = make_uint4(pair(0), pair(2), pair(4), pair(6));
    }
    return herd_slice_from(columns);
}

/* Likewise, for a product with the matrix's transpose. */
HERD_DEVICE herd_weight_slice herd_load_transposed_slice(const herd_view &m, int row, int col) {
    if (row >= m.rows || col >= m.cols)
        return {};
    int lane = threadIdx.x % HERD_WARP;
    const uint16_t *first =
        (const uint16_t *)m.v + (ptrdiff_t)(row + lane / 4 * 4) * m.stride + col + lane % 4 * 8;
    uint4 columns[4];
    HERD_UNROLLED (j, 4)
        columns[j] = *(const uint4 *)(first + (ptrdiff_t)j * m.stride);
    return herd_slice_from(columns);
}

/* The rows that are multiplied. The padding keeps their loads free of bank conflicts. */
template <int SLICES> struct __align__(16) herd_row_tile {
    uint16_t v[HERD_TILE_ROWS][SLICES * HERD_SLICE + 32];
};

/* A thread's share of the result, which is one quad in each of four rows. */
template <int TYPE> struct herd_warp_product {
    herd_quad sums[2][2]; /* By the half of the rows, and the half of its columns. */

    HERD_DEVICE explicit herd_warp_product(herd_quad bias = {}) {
        HERD_UNROLLED (n, 2)
            HERD_UNROLLED (m, 2)
                sums[n][m] = HERD_QUAD(i, bias[2 * m + i / 2]);
    }

    /* Adds the product of one slice of the rows. */
    template <int SLICES>
    HERD_DEVICE void add(const herd_row_tile<SLICES> &rows, int slice,
                         const herd_weight_slice &weights) {
        int lane = threadIdx.x % HERD_WARP;
        uint4 x[2];
        HERD_UNROLLED (n, 2)
            x[n] = *(const uint4 *)&rows.v[8 * n + lane / 4][slice * HERD_SLICE + lane % 4 * 8];
        HERD_UNROLLED (half, 2)
            HERD_UNROLLED (n, 2)
                HERD_UNROLLED (m, 2)
                    herd_mma<TYPE>(sums[n][m], weights.fragments[half][m],
                                   half ? make_uint2(x[n].z, x[n].w) : make_uint2(x[n].x, x[n].y));
    }

    /* Where the thread's first quad is. Warp w of the block has the columns from 32 w on. */
    static HERD_DEVICE unsigned row() {
        return threadIdx.x % 4 * 2;
    }
    static HERD_DEVICE unsigned col() {
        return threadIdx.x / 4 * 4;
    }
    /* use(rows below the first, quad) for each. */
    template <class Use> HERD_DEVICE void each(Use use) const {
        HERD_UNROLLED (n, 2)
            HERD_UNROLLED (odd, 2)
                use(8 * n + odd, HERD_QUAD(i, sums[n][i / 2][i % 2 * 2 + odd]));
    }
};

#endif
