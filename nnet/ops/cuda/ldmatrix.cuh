/* Loads four matrices of 8 by 8 16-bit numbers from shared memory, in the layout of mma.cuh. Lane
 * 8 i + r gives the address of row r of matrix i, which goes to word i of the result. */
#ifndef HERD_OPS_CUDA_LDMATRIX_CUH
#define HERD_OPS_CUDA_LDMATRIX_CUH

#include "ops/cuda/quad.cuh"

#define HERD_LDMATRIX(how) \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) \
                 : "r"((unsigned)__cvta_generic_to_shared(row)) \
                 : "memory")

template <bool TRANSPOSED> HERD_DEVICE uint4 herd_load_matrices(const uint4 *row) {
    uint4 m = {};
#if __CUDA_ARCH__ >= 750
    if constexpr (TRANSPOSED)
        HERD_LDMATRIX(".trans");
    else
        HERD_LDMATRIX("");
#endif
    return m;
}

#endif
