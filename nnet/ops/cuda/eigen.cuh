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

/* A row of z, spread over a group of LANES threads. */
template <int MOST, int LANES> struct herd_spread_row {
    enum { EACH = MOST / 4 / LANES };
    herd_quad v[EACH];

    /* A row that does not exist is zero, and is not stored. */
    HERD_DEVICE void load(herd_square z, int i, bool exists) {
        HERD_UNROLLED (k, EACH) {
            int q = k * LANES + threadIdx.x % LANES;
            v[k] = (exists & (q < z.stride / 4)) ? z.quads(i)[q] : herd_quad{};
        }
    }
    HERD_DEVICE void store(herd_square z, int i, bool exists) const {
        HERD_UNROLLED (k, EACH) {
            int q = k * LANES + threadIdx.x % LANES;
            if (exists & (q < z.stride / 4))
                z.quads(i)[q] = v[k];
        }
    }
};

/* Makes two rows orthogonal and, if `swap`, exchanges them. Returns whether their cosine was above
 * `small`. A whole warp must call it, with each group of LANES on a pair of its own. */
template <int MOST, int LANES>
HERD_DEVICE bool herd_rotate(herd_spread_row<MOST, LANES> &a, herd_spread_row<MOST, LANES> &b,
                             bool swap, float small) {
    herd_floats_of<3> dots = {};
    HERD_UNROLLED (k, a.EACH) {
        dots[0] += herd_dot(a.v[k], a.v[k]);
        dots[1] += herd_dot(b.v[k], b.v[k]);
        dots[2] += herd_dot(a.v[k], b.v[k]);
    }
    dots = herd_warp_reduce<LANES>(dots, herd_plus());
    /* (x, y) points along twice the angle. The factor keeps their squares from underflowing. */
    const float lift = 1e9F;
    float x = lift * (dots[1] - dots[0]), y = 2 * lift * dots[2], squares = x * x + y * y;
    bool turns = squares > 1e-36F;
    float inverse = rsqrtf(squares), c_squared = 0.5F + 0.5F * fabsf(x) * inverse;
    float secant = rsqrtf(c_squared);
    float c = turns ? c_squared * secant : 1;
    float s = turns ? copysignf(0.5F, x) * y * inverse * secant : 0;
    /* An exchange is a further quarter turn, since a row's sign does not matter. */
    float keep = swap ? s : c, take = swap ? c : -s;
    HERD_UNROLLED (k, a.EACH) {
        herd_quad old = a.v[k];
        a.v[k] = keep * old + take * b.v[k];
        b.v[k] = keep * b.v[k] - take * old;
    }
    return y * y > 4 * small * small * (lift * dots[0]) * (lift * dots[1]);
}

/* One Jacobi sweep, in odd-even order: each odd row meets the one above it and then the one below,
 * and they change places, until all pairs have met. If the block has a group for each odd row,
 * those stay in registers. Returns whether this thread met a cosine above `small`. */
template <int MOST, int LANES> HERD_DEVICE bool herd_sweep(herd_square z, float small) {
    constexpr bool held = MOST / 2 * LANES <= 1024;
    int own = threadIdx.x / LANES * 2 + 1;
    bool large = false;
    herd_spread_row<MOST, LANES> odd, even;
    odd.load(z, own, held && own < z.n);
    for (int round = 0; round < z.n; round++) {
        for (int first = 0; first < (held ? 1 : z.n); first += blockDim.x / LANES * 2) {
            int i = first + own, j = round % 2 ? i + 1 : i - 1;
            bool pair = (i < z.n) & (j < z.n);
            if (!held)
                odd.load(z, i, pair);
            even.load(z, j, pair);
            large |= herd_rotate(odd, even, pair, small);
            even.store(z, j, pair);
            odd.store(z, i, !held && pair);
        }
        __syncthreads();
    }
    odd.store(z, own, held && own < z.n);
    return large;
}

/* Replaces z, whose largest element is about 1 and whose rows are padded with zeros to whole quads,
 * by its eigenvectors, unsorted. The block has at least z.stride threads. */
template <int MOST, int LANES> HERD_DEVICE void herd_eigenvectors(herd_square z, float *lengths) {
    const float last_cosine = 2e-3F; /* Each sweep roughly squares the cosines. */
    const int most_sweeps = 24;
    herd_factorise<MOST, LANES>(z);
    for (int sweep = 0; sweep < most_sweeps; sweep++)
        if (!__syncthreads_or(herd_sweep<MOST, LANES>(z, last_cosine)))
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
