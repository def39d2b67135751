/* A block's product of 16-bit tiles that pass through shared memory, from Ampere on. It has 128
 * rows, each warp takes 32 rows by 64 columns, and the depth comes in steps of 32. Tiles are made
 * of octets: eight neighbouring numbers of a row. */
#ifndef HERD_OPS_CUDA_TILE_PRODUCT_CUH
#define HERD_OPS_CUDA_TILE_PRODUCT_CUH

#include "ops/cuda/async_copy.cuh"
#include "ops/cuda/ldmatrix.cuh"
#include "ops/cuda/mma.cuh"

enum { HERD_PRODUCT_ROWS = 128, HERD_WARP_COLS = 64, HERD_STEP_DEPTH = 32 };

/* One step of an operand, with SIDE rows or columns of the result. If it is BY_DEPTH it has a row
 * for each depth, and otherwise each of its rows runs along the depth. */
template <int SIDE, bool BY_DEPTH> struct herd_operand_tile {
    static constexpr int OCTETS = SIDE * HERD_STEP_DEPTH / 8;
    static constexpr int WIDTH = (BY_DEPTH ? SIDE : HERD_STEP_DEPTH) / 8;
    uint4 *octets;

    /* The octets of a row are permuted so that eight rows of a column lie in different banks. */
    HERD_DEVICE uint4 *at(int row, int octet) const {
        return octets + row * WIDTH + (octet ^ (BY_DEPTH ? row & 7 : row >> 1 & 3));
    }

    /* Sixteen of the side by 16 depths. SIDE_FIRST is the order of a left operand's four words. */
    template <bool SIDE_FIRST> HERD_DEVICE uint4 fragment(int first, int depth) const {
        int lane = threadIdx.x % HERD_WARP, low = lane & 8, high = lane >> 1 & 8;
        first += SIDE_FIRST ? low : high;
        depth += SIDE_FIRST ? high : low;
        return herd_load_matrices<BY_DEPTH>(BY_DEPTH ? at(depth + (lane & 7), first / 8)
                                                     : at(first + (lane & 7), depth / 8));
    }
};

template <int TYPE, int COLS, bool A_BY_DEPTH, bool B_BY_DEPTH> struct herd_tile_product {
    using a_tile = herd_operand_tile<HERD_PRODUCT_ROWS, A_BY_DEPTH>;
    using b_tile = herd_operand_tile<COLS, B_BY_DEPTH>;
    static constexpr int THREADS = 2 * COLS, STAGES = 3, STAGE = a_tile::OCTETS + b_tile::OCTETS;
    static constexpr int OCTETS = STAGES * STAGE; /* Of shared memory. */

    /* sums[m][n][i] is row row_of(m, i) and column col_of(n) + i % 2 of the result. */
    herd_quad sums[2][HERD_WARP_COLS / 8];

    static HERD_DEVICE int first_row() {
        return threadIdx.x / HERD_WARP % 4 * 32;
    }
    static HERD_DEVICE int first_col() {
        return threadIdx.x / HERD_WARP / 4 * HERD_WARP_COLS;
    }
    static HERD_DEVICE int row_of(int m, int i) {
        return first_row() + 16 * m + i / 2 * 8 + threadIdx.x % HERD_WARP / 4;
    }
    static HERD_DEVICE int col_of(int n) {
        return first_col() + 8 * n + threadIdx.x % 4 * 2;
    }

    HERD_DEVICE void add_step(a_tile a, b_tile b, int cols) {
        HERD_UNROLLED (k, HERD_STEP_DEPTH / 16) {
            uint4 left[2];
            HERD_UNROLLED (m, 2)
                left[m] = a.template fragment<true>(first_row() + 16 * m, 16 * k);
            HERD_UNROLLED (n, HERD_WARP_COLS / 16) {
                if (COLS == HERD_WARP_COLS && n == HERD_WARP_COLS / 16 - 1 && 16 * n >= cols)
                    continue;
                uint4 right = b.template fragment<false>(first_col() + 16 * n, 16 * k);
                HERD_UNROLLED (m, 2) {
                    herd_mma<TYPE>(sums[m][2 * n], left[m], {right.x, right.y});
                    herd_mma<TYPE>(sums[m][2 * n + 1], left[m], {right.z, right.w});
                }
            }
        }
    }

    /* load(a, b) starts the copies for the next step, and start(n) gives what the sums of the two
     * columns from col_of(n) on start from. Only the first `cols` columns are wanted. The memory is
     * free again on return. */
    template <class Load, class Start>
    HERD_DEVICE void run(uint4 *memory, int steps, int cols, Load load, Start start) {
        auto fill = [&](int step, int stage) {
            if (step < steps)
                load(a_tile{memory + stage * STAGE},
                     b_tile{memory + stage * STAGE + a_tile::OCTETS});
            herd_commit_copies();
        };
#pragma unroll 1
        for (int step = 0; step < STAGES - 1; step++)
            fill(step, step);
        HERD_UNROLLED (n, HERD_WARP_COLS / 8) {
            float2 first = start(n);
            sums[0][n] = sums[1][n] = HERD_QUAD(i, i % 2 ? first.y : first.x);
        }
#pragma unroll 1
        for (int step = 0, stage = 0, free = STAGES - 1; step < steps; step++) {
            herd_await_copies<STAGES - 2>();
            __syncthreads();
            fill(step + STAGES - 1, free);
            add_step({memory + stage * STAGE}, {memory + stage * STAGE + a_tile::OCTETS}, cols);
            free = stage;
            stage = stage + 1 < STAGES ? stage + 1 : 0;
        }
        __syncthreads();
    }
};

#endif
