/* A faster way than eigen.cuh's, for a positive definite matrix whose eigenvalues are distinct.
 *
 * Householder reflections make it tridiagonal. All the eigenvalues are then found at once by
 * multisection, and each eigenvector by a twisted factorisation (Parlett and Dhillon, 1997). Two
 * vectors are orthogonal to about FP32's precision over the relative gap between their values. */
#ifndef HERD_OPS_CUDA_TRIDIAGONAL_CUH
#define HERD_OPS_CUDA_TRIDIAGONAL_CUH

#include "ops/cuda/eigen.cuh"

/* Group i of LANES threads holds row i, or works on eigenvalue i. Its lane l has the quad from
 * column BAND * b + 4 * l on, in each band b. Call reduce, find_values and find_vectors in turn. */
struct herd_tridiagonal {
    enum { MOST = 80, LANES = 4, BAND = 4 * LANES, BANDS = MOST / BAND };
    enum { REFLECTOR_QUADS = BAND * LANES * BANDS * (BANDS + 1) / 2 };
    using row = herd_spread_row<MOST, LANES>;

    herd_square z;
    herd_quad *reflectors; /* Each without the bands that lie before its own. */
    float *diagonal, *beside, *values;

    static HERD_DEVICE int group() {
        return threadIdx.x / LANES;
    }
    static HERD_DEVICE int column(int band, int i) {
        return BAND * band + threadIdx.x % LANES * 4 + i;
    }
    static HERD_DEVICE float total(float x) {
        return herd_warp_reduce<LANES>(x, herd_plus());
    }
    /* Reflection k, which lies in `band`, is I - v v'. Quad q of v is element q of the result. */
    HERD_DEVICE herd_quad *reflector(int band, int k) const {
        int before = BAND * (band * BANDS - band * (band - 1) / 2);
        return reflectors + LANES * (before + (k - BAND * band) * (BANDS - band) - band);
    }
    static HERD_DEVICE void load(row &to, const herd_quad *from, int first) {
        HERD_UNROLLED (b, BANDS)
            if (b >= first)
                to.v[b] = from[LANES * b + threadIdx.x % LANES];
    }
    static HERD_DEVICE float dot(const row &x, const row &y, int first) {
        herd_quad sums = {};
        HERD_UNROLLED (b, BANDS)
            if (b >= first)
                sums = sums + x.v[b] * y.v[b];
        return total(herd_total(sums));
    }

    /* Group k makes the reflection that clears its row. Its whole warp must call this. */
    HERD_DEVICE void choose_reflector(row x, int band, int k) const {
        float own = 0, next = 0;
        HERD_UNROLLED (b, BANDS)
            HERD_UNROLLED (i, b == band || b == band + 1 ? 4 : 0) {
                own = column(b, i) == k ? x.v[b][i] : own;
                next = column(b, i) == k + 1 ? x.v[b][i] : next;
                x.v[b][i] = column(b, i) <= k ? 0 : x.v[b][i];
            }
        own = total(own);
        next = total(next);
        float squares = dot(x, x, band);
        bool reflects = squares > 1e-30F;
        float length = reflects ? copysignf(squares * rsqrtf(squares), next) : 0;
        float scale = reflects ? rsqrtf(squares + next * length) : 0;
        if (group() != k)
            return;
        HERD_UNROLLED (b, BANDS)
            if (b >= band)
                reflector(band, k)[LANES * b + threadIdx.x % LANES] =
                    HERD_QUAD(i, scale * (b <= band + 1 && column(b, i) == k + 1 ? next + length
                                                                                 : x.v[b][i]));
        if (threadIdx.x % LANES == 0) {
            diagonal[k] = own;
            beside[k] = -length;
        }
    }

    /* Leaves z as it is. */
    HERD_DEVICE void reduce() const {
        __shared__ herd_quad products[MOST / 4];
        int me = min(group(), MOST - 1), first_of_warp = group() & -(HERD_WARP / LANES);
        row a, v, p;
        a.load(z, group(), group() < z.n);
        for (int i = threadIdx.x; i < MOST; i += blockDim.x)
            ((float *)products)[i] = 0;
        HERD_UNROLLED (band, BANDS) {
#pragma unroll 1
            for (int k = BAND * band; k < min(BAND * (band + 1), z.n); k++) {
                bool live = k < first_of_warp + HERD_WARP / LANES && first_of_warp < z.n;
                if (live && k >= first_of_warp)
                    choose_reflector(a, band, k);
                __syncthreads();
                float own_v = 0, own_p = 0;
                if (live) {
                    load(v, reflector(band, k), band);
                    own_v = ((const float *)reflector(band, k))[me];
                    own_p = dot(a, v, band);
                    if (threadIdx.x % LANES == 0)
                        ((float *)products)[me] = own_p;
                }
                __syncthreads();
                if (live) {
                    load(p, products, band);
                    own_p -= dot(p, v, band) * own_v;
                    HERD_UNROLLED (b, BANDS)
                        if (b >= band)
                            a.v[b] = a.v[b] - own_v * p.v[b] - own_p * v.v[b];
                }
            }
        }
    }

    /* The pivot of the tridiagonal matrix less x, in row i, from that in the row next to it. */
    HERD_DEVICE float pivot(int i, float x, float between, float last) const {
        return fmaf(-fmaxf(between * between, 1e-30F), __fdividef(1, last), diagonal[i] - x);
    }

    /* Finds the eigenvalues, smallest first. False unless they are distinct and not too small.
     * Positive floats are ordered as their bits are, so the search finds small ones as exactly as
     * large ones. */
    HERD_DEVICE bool find_values() const {
        const float smallest = 0x1p-28F, largest = 0x1p7F, least_gap = 2e-5F;
        unsigned low = __float_as_uint(smallest), span = __float_as_uint(largest) - low;
#pragma unroll 1
        while (span > 2) {
            span = (span + LANES) / (LANES + 1);
            float x = __uint_as_float(low + (threadIdx.x % LANES + 1) * span);
            float last = diagonal[0] - x;
            int below = __float_as_uint(last) >> 31;
#pragma unroll 8
            for (int i = 1; i < z.n; i++) {
                last = pivot(i, x, beside[i - 1], last);
                below += __float_as_uint(last) >> 31;
            }
            low += span * herd_warp_reduce<LANES>(int(below <= group()), herd_plus());
        }
        float value = __uint_as_float(low + span / 2);
        if (group() < z.n && threadIdx.x % LANES == 0)
            values[group()] = value;
        __syncthreads();
        float before = group() > 0 && group() < z.n ? values[group() - 1] : 2 * smallest;
        return !__syncthreads_or(group() < z.n && !(value - before > least_gap * value));
    }

    /* Sets column j of z to the j-th eigenvector of the tridiagonal matrix. It starts from the row
     * where the factorisations from above and from below agree best. */
    HERD_DEVICE void twist(int j) const {
        float x = values[j], last = diagonal[0] - x;
        auto at = [&](int i) -> float & { return z.row(i)[j]; };
        auto not_zero = [](float p) { return fabsf(p) > 1e-20F ? p : 1e-20F; };
        at(0) = last = not_zero(last);
#pragma unroll 8
        for (int i = 1; i < z.n; i++)
            at(i) = last = not_zero(pivot(i, x, beside[i - 1], last));
        int start = z.n - 1;
        float least = fabsf(last);
        last = not_zero(diagonal[z.n - 1] - x);
#pragma unroll 8
        for (int i = z.n - 2; i >= 0; i--) {
            last = not_zero(pivot(i, x, beside[i], last));
            float misfit = fabsf(at(i) + last - (diagonal[i] - x));
            start = misfit < least ? i : start;
            least = fminf(misfit, least);
        }
        last = INFINITY;
#pragma unroll 8
        for (int i = z.n - 1; i > start; i--)
            at(i) = last = not_zero(pivot(i, x, beside[i], last));
        at(start) = last = 1;
#pragma unroll 8
        for (int i = start - 1; i >= 0; i--)
            at(i) = last *= __fdividef(-beside[i], at(i));
        last = 1;
#pragma unroll 8
        for (int i = start + 1; i < z.n; i++)
            at(i) = last *= __fdividef(-beside[i - 1], at(i));
    }

    /* Leaves z and the lengths as herd_eigenvectors does. */
    HERD_DEVICE void find_vectors(float *lengths) const {
        if (threadIdx.x < z.n)
            twist(threadIdx.x);
        __syncthreads();
        int me = min(group(), z.n - 1);
        row x, v;
        HERD_UNROLLED (b, BANDS)
            x.v[b] = HERD_QUAD(i, column(b, i) < z.n ? z.row(column(b, i))[me] : 0);
        __syncthreads();
        HERD_UNROLLED (back, BANDS) {
            int band = BANDS - 1 - back;
#pragma unroll 2
            for (int k = min(BAND * (band + 1), z.n) - 1; k >= BAND * band; k--) {
                load(v, reflector(band, k), band);
                float share = dot(x, v, band);
                HERD_UNROLLED (b, BANDS)
                    if (b >= band)
                        x.v[b] = x.v[b] - share * v.v[b];
            }
        }
        float length = sqrtf(values[me]), scale = length / sqrtf(dot(x, x, 0));
        HERD_UNROLLED (b, BANDS)
            x.v[b] = scale * x.v[b];
        x.store(z, group(), group() < z.n);
        if (group() < z.n && threadIdx.x % LANES == 0)
            lengths[me] = length;
        __syncthreads();
    }
};

/* Does what herd_eigenvectors does, or returns false and leaves z alone. The block has 4 threads
 * for each row, and `spare` has room for REFLECTOR_QUADS. */
HERD_DEVICE bool herd_distinct_eigenvectors(herd_square z, float *lengths, herd_quad *spare) {
    __shared__ float diagonal[herd_tridiagonal::MOST], beside[herd_tridiagonal::MOST];
    __shared__ float values[herd_tridiagonal::MOST];
    herd_tridiagonal t = {z, spare, diagonal, beside, values};
    if (z.n > t.MOST)
        return false;
    t.reduce();
    if (!t.find_values())
        return false;
    t.find_vectors(lengths);
    return true;
}

#endif
