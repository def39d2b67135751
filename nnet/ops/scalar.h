/* Scalar functions for both sides. The CPU forms have no calls or branches, so loops vectorise. */
#ifndef HERD_OPS_SCALAR_H
#define HERD_OPS_SCALAR_H

#include <math.h>
#include <string.h>

#include "ops/view.h"

/* Good to 2 ulp, and saturating near float's limits. NaN stays NaN. */
HERD_INLINE float herd_exp(float x) {
#ifdef __CUDA_ARCH__
    return __expf(x > 80 ? 80 : x);
#else
    x = x > 80 ? 80 : x < -80 ? -80 : x;
    const float rounder = 12582912; /* 1.5 * 2^23 leaves the nearest integer in the low bits. */
    float shifted = x * 1.44269504F + rounder, n = shifted - rounder;
    float r = x - n * 0.693359375F + n * 2.12194440e-4F;
    float series = 1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040));
    series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * (1.0F / 24 + r * series))));
    uint32_t bits;
    float power;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    memcpy(&power, &bits, sizeof power);
    return series * power;
#endif
}

HERD_INLINE float herd_sigmoid(float x) {
#ifdef __CUDA_ARCH__
    return __fdividef(1, 1 + __expf(-x));
#else
    return 1 / (1 + herd_exp(-x));
#endif
}

HERD_INLINE float herd_tanh(float x) {
    return 2 * herd_sigmoid(2 * x) - 1;
}

#endif
