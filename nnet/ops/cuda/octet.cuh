/* An octet is eight neighbouring columns of a 16-bit row, which one instruction loads or stores. */
#ifndef HERD_OPS_CUDA_OCTET_CUH
#define HERD_OPS_CUDA_OCTET_CUH

#include "ops/cuda/typed.cuh"

typedef herd_floats_of<8> herd_octet;

template <int TYPE> HERD_DEVICE herd_octet herd_unpack_octet(uint4 stored) {
    herd_quad low = herd_unpack<TYPE>(uint2{stored.x, stored.y});
    herd_quad high = herd_unpack<TYPE>(uint2{stored.z, stored.w});
    return {{low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]}};
}

template <int TYPE> HERD_DEVICE uint4 herd_pack_octet(herd_octet v) {
    return {herd_pack(TYPE, v[0], v[1]), herd_pack(TYPE, v[2], v[3]), herd_pack(TYPE, v[4], v[5]),
            herd_pack(TYPE, v[6], v[7])};
}

/* The octet at a column that is a multiple of 8, in an aligned view. */
HERD_DEVICE uint4 *herd_octet_at(const herd_view &m, int r, int c) {
    return (uint4 *)((uint16_t *)m.v + ((ptrdiff_t)r * m.stride + c));
}

/* Starts to bring a cache line from the card's memory to the L2 cache. */
HERD_DEVICE void herd_prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

/* What a true value is multiplied by when it is stored in a view. */
HERD_DEVICE float herd_scaling(const herd_view &m) {
    return m.loss_scale ? m.loss_scale->scale : 1;
}

#endif
