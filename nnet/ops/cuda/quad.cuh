/* Kernels work on quads: four neighbouring columns of a row, as floats whatever the stored type. */
#ifndef HERD_OPS_CUDA_QUAD_CUH
#define HERD_OPS_CUDA_QUAD_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "ops/cuda/gpu.h"

#define HERD_DEVICE __device__ __forceinline__
#define HERD_UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

template <int N> struct herd_floats_of {
    float v[N];
    HERD_DEVICE float &operator[](int i) {
        return v[i];
    }
    HERD_DEVICE float operator[](int i) const {
        return v[i];
    }
};

struct __align__(16) herd_quad : herd_floats_of<4>{};

/* The quad whose element i is f(i). */
template <class F> HERD_DEVICE herd_quad herd_quad_of(F f) {
    herd_quad q;
    HERD_UNROLLED (i, 4)
        q[i] = f(i);
    return q;
}

#define HERD_QUAD(i, expression) herd_quad_of([&](int i) { return expression; })

HERD_DEVICE herd_quad operator+(herd_quad a, herd_quad b) {
    return HERD_QUAD(i, a[i] + b[i]);
}

HERD_DEVICE herd_quad operator-(herd_quad a, herd_quad b) {
    return HERD_QUAD(i, a[i] - b[i]);
}

HERD_DEVICE herd_quad operator*(herd_quad a, herd_quad b) {
    return HERD_QUAD(i, a[i] * b[i]);
}

HERD_DEVICE herd_quad operator*(float scale, herd_quad a) {
    return HERD_QUAD(i, scale * a[i]);
}

HERD_DEVICE float herd_total(herd_quad a) {
    return (a[0] + a[1]) + (a[2] + a[3]);
}

HERD_DEVICE float herd_dot(herd_quad a, herd_quad b) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}

/* The quad at column c, with `fill` in the columns outside 0 .. cols - 1. */
HERD_DEVICE herd_quad herd_within(herd_quad a, int c, int cols, float fill = 0) {
    return HERD_QUAD(i, (unsigned)(c + i) < (unsigned)cols ? a[i] : fill);
}

template <class T> HERD_DEVICE bool herd_is_vector(const T *at, int c, int cols) {
    return c >= 0 && c + 4 <= cols && (uintptr_t)at % (4 * sizeof(T)) == 0;
}

/* Columns c .. c + 3 of an F32 view. Those outside it, on either side, are zero. */
HERD_DEVICE herd_quad herd_load_floats(const herd_view &m, int r, int c) {
    const float *at = herd_floats(m, r) + c;
    if (herd_is_vector(at, c, m.cols))
        return *(const herd_quad *)at;
    return HERD_QUAD(i, (unsigned)(c + i) < (unsigned)m.cols ? at[i] : 0.0F);
}

/* Two neighbouring elements of a 16-bit type, from and to the word that holds them. */
HERD_DEVICE float2 herd_unpack(int type, unsigned word) {
    return type == HERD_F16
               ? __half22float2(*(const __half2 *)&word)
               : make_float2(__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000));
}

HERD_DEVICE unsigned herd_pack(int type, float low, float high) {
    if (type == HERD_F16) {
        __half2 pair = __floats2half2_rn(low, high);
        return *(unsigned *)&pair;
    }
    __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return *(unsigned *)&pair;
}

/* What a view's stored values are multiplied by to give the true ones. */
HERD_DEVICE float herd_unscaling(const herd_view &m) {
    return m.loss_scale ? m.loss_scale->inverse : 1;
}

/* The bits of a float's magnitude, which are ordered as the magnitudes are, with NaN last. */
HERD_DEVICE unsigned herd_magnitude(float x) {
    return __float_as_uint(x) & 0x7fffffff;
}

/* A maximum does not depend on the order of its terms, so this atomic keeps runs repeatable. */
HERD_DEVICE void herd_raise_peak(herd_loss_scale *s, unsigned magnitude) {
    if (magnitude > __float_as_uint(s->peak) && magnitude < herd_magnitude(INFINITY))
        atomicMax((unsigned *)&s->peak, magnitude);
}

/* Columns c .. c + 3 of a view of F32, BF16 or F16. Those outside it, on either side, are zero. */
HERD_DEVICE herd_quad herd_load(const herd_view &m, int r, int c) {
    if (m.type < HERD_BF16)
        return herd_load_floats(m, r, c);
    const uint16_t *at = (const uint16_t *)m.v + ((ptrdiff_t)r * m.stride + c);
    uint2 words;
    if (herd_is_vector(at, c, m.cols)) {
        words = *(const uint2 *)at;
    } else {
        auto bits = [&](int i) { return (unsigned)(c + i) < (unsigned)m.cols ? at[i] : 0U; };
        words = make_uint2(bits(0) | bits(1) << 16, bits(2) | bits(3) << 16);
    }
    float2 low = herd_unpack(m.type, words.x), high = herd_unpack(m.type, words.y);
    float factor = herd_unscaling(m);
    return HERD_QUAD(i, factor * (i == 0 ? low.x : i == 1 ? low.y : i == 2 ? high.x : high.y));
}

/* Stores the columns that lie inside the view. */
HERD_DEVICE void herd_store(const herd_view &m, int r, int c, herd_quad q) {
    ptrdiff_t index = (ptrdiff_t)r * m.stride + c;
    if (m.type < HERD_BF16) {
        float *at = (float *)m.v + index;
        if (herd_is_vector(at, c, m.cols))
            *(herd_quad *)at = q;
        else
            HERD_UNROLLED (i, 4)
                if ((unsigned)(c + i) < (unsigned)m.cols)
                    at[i] = q[i];
        return;
    }
    if (m.loss_scale) {
        q = m.loss_scale->scale * herd_within(q, c, m.cols);
        herd_raise_peak(m.loss_scale, max(max(herd_magnitude(q[0]), herd_magnitude(q[1])),
                                          max(herd_magnitude(q[2]), herd_magnitude(q[3]))));
    }
    uint16_t *at = (uint16_t *)m.v + index;
    uint2 words = make_uint2(herd_pack(m.type, q[0], q[1]), herd_pack(m.type, q[2], q[3]));
    if (herd_is_vector(at, c, m.cols))
        *(uint2 *)at = words;
    else
        HERD_UNROLLED (i, 4)
            if ((unsigned)(c + i) < (unsigned)m.cols)
                at[i] = (i < 2 ? words.x : words.y) >> (i % 2 * 16);
}

/* One element of a view. */
HERD_DEVICE float herd_load_one(const herd_view &m, int r, int c) {
    const void *at = herd_element(m, r, c);
    if (m.type < HERD_BF16)
        return *(const float *)at;
    return herd_unscaling(m) * herd_unpack(m.type, *(const uint16_t *)at).x;
}

HERD_DEVICE void herd_store_one(const herd_view &m, int r, int c, float value) {
    if (m.loss_scale)
        herd_raise_peak(m.loss_scale, herd_magnitude(value *= m.loss_scale->scale));
    if (m.type < HERD_BF16)
        herd_floats(m, r)[c] = value;
    else
        *(uint16_t *)herd_element(m, r, c) = herd_pack(m.type, value, 0);
}

/* The value as it comes back from a view of this type that has no loss scale. */
HERD_DEVICE float herd_rounded(int type, float value) {
    return type < HERD_BF16 ? value : herd_unpack(type, herd_pack(type, value, 0)).x;
}

/* Columns first .. first + count - 1 of a view, for loads and stores that must stop there. */
HERD_DEVICE herd_view herd_part(herd_view m, int first, int count) {
    m.v = herd_element(m, 0, first);
    m.cols = count;
    return m;
}

/* Columns c .. c + 3 of a mix, which are zero beyond its width. */
HERD_DEVICE herd_quad herd_load(const herd_mix &mix, int r, int c) {
    const herd_term &first = mix.terms[0];
    if (mix.count == 1 && first.src.v && !first.map && first.rows == mix.rows)
        return first.scale * herd_load(first.src, r, c - first.col);
    herd_quad sum = {};
#pragma unroll 1
    for (int t = 0; t < mix.count; t++) {
        const herd_term &term = mix.terms[t];
        int col = c - term.col;
        if ((unsigned)(r - term.row) >= (unsigned)term.rows || col <= -4 || col >= term.src.cols)
            continue;
        if (term.src.v && !term.map) {
            sum = sum + term.scale * herd_load(term.src, r - term.row, col);
            continue;
        }
        herd_sources sources = herd_sources_of(&term, mix.sequences, r);
#pragma unroll 1
        for (int i = 0; i < sources.count; i++)
            sum = sum + term.scale * (term.src.v
                                          ? herd_load(term.src, herd_source_row(sources, i), col)
                                          : herd_within(HERD_QUAD(k, 1.0F), col, term.src.cols));
    }
    return sum;
}

#endif
