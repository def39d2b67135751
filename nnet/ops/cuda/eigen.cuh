/* The eigenvectors of a small positive semi-definite matrix, by one block.
 *
 * A pivoted Cholesky factorisation gives rows L with Z = L' L. Rotating pairs of rows keeps that
 * true, and once all are orthogonal they are the eigenvectors, with the roots of the eigenvalues as
 * their lengths (Veselic and Hari's form of Jacobi's method). */
#ifndef HERD_OPS_CUDA_EIGEN_CUH
#define HERD_OPS_CUDA_EIGEN_CUH

#include "ops/cuda/reduce.cuh"

struct herd_square {
    float *v;
    int n, stride;
    HERD_DEVICE float *row(int i) const {
        return v + i * stride;
    }
    HERD_DEVICE herd_quad *quads(int i) const {
        return (herd_quad *)row(i);
    }
};

/* The row with the largest diagonal among those not yet taken. */
HERD_DEVICE int herd_find_pivot(herd_square z, const bool *taken) {
    const unsigned index_bits = 1023, candidate = 1U << 31;
    unsigned best = 0;
    for (int i = threadIdx.x % HERD_WARP; i < z.n; i += HERD_WARP)
        if (!taken[i])
            best =
                max(best, candidate | (__float_as_uint(fmaxf(z.row(i)[i], 0)) & ~index_bits) | i);
    return herd_warp_reduce(best, herd_larger()) & index_bits;
}

/* Each row of L takes the place of its pivot's row. What rounding leaves of a singular matrix is
 * replaced by tiny rows that are sure to be independent. */
template <int MOST, int LANES> HERD_DEVICE void herd_factorise(herd_square z) {
    const float least_pivot = 1e-14F;
    __shared__ herd_quad factor[MOST / 4];
    __shared__ bool taken[MOST];
    int me = threadIdx.x;
    if (me < z.n)
        taken[me] = false;
    __syncthreads();
    for (int step = 0; step < z.n; step++) {
        int p = herd_find_pivot(z, taken);
        if (me < z.stride) {
            float pivot = z.row(p)[p], root = sqrtf(fmaxf(pivot, least_pivot));
            float share = fminf(fmaxf(z.row(p)[me] / root, -1.01F * root), 1.01F * root);
            bool nothing = me >= z.n || taken[me] || pivot < least_pivot;
            ((float *)factor)[me] = me == p ? root : nothing ? 0 : share;
        }
        __syncthreads();
        for (int i = me / LANES; i < z.n; i += blockDim.x / LANES) {
            float share = ((const float *)factor)[i];
            if (share != 0)
                for (int q = me % LANES; q < z.stride / 4; q += LANES)
                    z.quads(i)[q] = i == p ? factor[q] : z.quads(i)[q] - share * factor[q];
        }
        if (me == 0)
            taken[p] = true;
        __syncthreads();
    }
}

/* Makes two rows orthogonal, and returns the cosine that they had. A whole warp must call it, with
 * each group of LANES on a pair of its own, or `idle`. */
template <int MOST, int LANES>
HERD_DEVICE float herd_rotate(herd_square z, int i, int j, bool idle) {
    enum { EACH = MOST / 4 / LANES };
    const float negligible = 1e-6F;
    int lane = threadIdx.x % LANES, quads = idle ? 0 : z.stride / 4;
    herd_quad a[EACH] = {}, b[EACH] = {};
    herd_floats_of<3> dots = {};
    HERD_UNROLLED (k, EACH)
        if (k * LANES + lane < quads) {
            a[k] = z.quads(i)[k * LANES + lane];
            b[k] = z.quads(j)[k * LANES + lane];
        }
    HERD_UNROLLED (k, EACH) {
        dots[0] += herd_dot(a[k], a[k]);
        dots[1] += herd_dot(b[k], b[k]);
        dots[2] += herd_dot(a[k], b[k]);
    }
    dots = herd_warp_reduce<LANES>(dots, herd_plus());
    float cosine = fabsf(dots[2]) * rsqrtf(dots[0]) * rsqrtf(dots[1]);
    if (!(cosine > negligible))
        return 0;
    float cotangent = __fdividef(dots[1] - dots[0], 2 * dots[2]);
    float size = fminf(fabsf(cotangent), 1e18F), secant = 1 + size * size;
    float tangent = copysignf(__fdividef(1, size + secant * rsqrtf(secant)), cotangent);
    float c = rsqrtf(1 + tangent * tangent), s = c * tangent;
    HERD_UNROLLED (k, EACH)
        if (k * LANES + lane < quads) {
            z.quads(i)[k * LANES + lane] = c * a[k] - s * b[k];
            z.quads(j)[k * LANES + lane] = s * a[k] + c * b[k];
        }
    return cosine;
}

/* One Jacobi sweep: rotates every pair of rows once, in round-robin order. Returns this thread's
 * largest cosine. */
template <int MOST, int LANES> HERD_DEVICE float herd_sweep(herd_square z) {
    int pairs = (z.n + 1) / 2, rounds = 2 * pairs - 1;
    float worst = 0;
    for (int round = 0; round < rounds; round++) {
        for (int first = 0; first < pairs; first += blockDim.x / LANES) {
            int pair = first + threadIdx.x / LANES, i = round + pair, j = round - pair;
            i -= i >= rounds ? rounds : 0;
            j = pair == 0 ? rounds : j < 0 ? j + rounds : j;
            worst = fmaxf(worst, herd_rotate<MOST, LANES>(z, i, j, pair >= pairs || j >= z.n));
        }
        __syncthreads();
    }
    return worst;
}

/* Replaces z, whose largest element is about 1 and whose rows are padded with zeros to whole quads,
 * by its eigenvectors, unsorted. The block has at least z.stride threads. */
template <int MOST, int LANES> HERD_DEVICE void herd_eigenvectors(herd_square z, float *lengths) {
    const float last_cosine = 2e-3F; /* Each sweep roughly squares the cosines. */
    const int most_sweeps = 24;
    herd_factorise<MOST, LANES>(z);
    for (int sweep = 0; sweep < most_sweeps; sweep++)
        if (!__syncthreads_or(herd_sweep<MOST, LANES>(z) > last_cosine))
            break;
    if (threadIdx.x < z.n) {
        float squares = 0;
        for (int q = 0; q < z.stride / 4; q++)
            squares += herd_dot(z.quads(threadIdx.x)[q], z.quads(threadIdx.x)[q]);
        lengths[threadIdx.x] = sqrtf(fmaxf(squares, 1e-36F));
    }
    __syncthreads();
}

#endif
