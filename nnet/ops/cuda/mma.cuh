/* Warp-level matrix products on 16-bit numbers, from Ampere on.
 *
 * Thread 4 g + t of a warp holds these elements, two to a word in a and b:
 *   a, 16 by 16   rows g, g + 8, g, g + 8      columns 2 t, 2 t, 2 t + 8, 2 t + 8, each with the
 * next b, 16 by 8    rows 2 t, 2 t + 8, each with the next      column g c, 16 by 8    rows g, g, g
 * + 8, g + 8      columns 2 t, 2 t + 1, 2 t, 2 t + 1 A kernel may number the rows and columns of
 * its own matrices in any other order, so that what a thread holds is one vector in memory, and
 * needs no shared memory. */
#ifndef HERD_OPS_CUDA_MMA_CUH
#define HERD_OPS_CUDA_MMA_CUH

#include "ops/cuda/typed.cuh"

#define HERD_MMA(type) \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 " \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))

/* c += a * b. */
template <int TYPE> HERD_DEVICE void herd_mma(herd_quad &c, uint4 a, uint2 b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (TYPE == HERD_F16)
        HERD_MMA("f16");
    else
        HERD_MMA("bf16");
#endif
}

#endif
