/* FP16 on the host, which C11 lacks. */
#ifndef HERD_TESTS_HALF_H
#define HERD_TESTS_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t herd_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float herd_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A float has 13 more bits of fraction, and its exponent's bias is 112 more. */
enum { HERD_HALF_SHIFT = 13, HERD_HALF_BIAS = 112 << 23 };

static inline float herd_from_half(uint16_t half) {
    uint32_t rest = half & 0x7fff;
    float size = rest >= 0x7c00  ? (rest > 0x7c00 ? NAN : INFINITY)
                 : rest >= 0x400 ? herd_bits_float((rest << HERD_HALF_SHIFT) + HERD_HALF_BIAS)
                                 : (float)rest * 0x1p-24F;
    return herd_bits_float(herd_float_bits(size) | (uint32_t)(half & 0x8000) << 16);
}

/* Rounds to the nearest, and ties to even. */
static inline uint16_t herd_to_half(float value) {
    uint32_t sign = herd_float_bits(value) >> 16 & 0x8000;
    float size = fabsf(value);
    if (!(size < 65520))
        return (uint16_t)(sign | (isnan(size) ? 0x7e00 : 0x7c00));
    if (size < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)rintf(size * 0x1p24F));
    uint32_t bits = herd_float_bits(size) - HERD_HALF_BIAS;
    return (uint16_t)(sign | (bits + 0xfff + (bits >> HERD_HALF_SHIFT & 1)) >> HERD_HALF_SHIFT);
}

#endif
