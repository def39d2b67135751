/* CUDA ops: natural gradient's rescaling, eigenproblem and reorthogonalisation. */
#include "ops/cuda/eigen.cuh"

/* A matrix of this rank fits in a block's shared memory. Larger ones lie in a workspace. */
enum { SMALL_RANK = 32, SHARED_RANK = 96, REORTHOGONALIZE_THREADS = 512 };

void herd_cuda_ng_scale(herd_gpu *gpu, const herd_ng_scale_op *args) {
    herd_sum_all<2>(
        gpu, args->h.rows, HERD_MAX(args->shrunk.cols, args->h.cols),
        [op = *args] __device__(int r, int c, herd_floats_of<2> &sums) {
            herd_quad x = herd_load(op.shrunk, r, c);
            sums[0] += herd_dot(x, x);
            if (c >= op.h.cols)
                return;
            herd_quad h = herd_load(op.h, r, c), e = herd_load(op.spectrum, HERD_SPECTRUM_E, c);
            sums[1] += herd_dot(h * h, HERD_QUAD(i, 2 - e[i]));
        },
        [op = *args] __device__(herd_floats_of<2> sums) {
            herd_finish_scale(&op, sums[0], sums[1]);
        });
}

template <int MOST, int LANES> struct solver {
    herd_ng_solve_op op;
    float *workspace;

    HERD_DEVICE void operator()() const {
        __shared__ herd_quad shared[MOST <= SHARED_RANK ? MOST * MOST / 4 : 1];
        __shared__ double of_w[MOST], of_j[MOST];
        __shared__ float lengths[MOST], singular[MOST];
        __shared__ int places[MOST];
        int rank = op.mixer.rows, me = threadIdx.x;
        herd_square z = {MOST <= SHARED_RANK ? (float *)shared : workspace, rank,
                         herd_round_up(rank, 4)};
        double largest = 0;
        if (me < rank) {
            herd_natural_blend(&op, me, &of_w[me], &of_j[me]);
            largest = herd_natural_product(op.gram, of_w, of_j, me, me);
        }
        largest = herd_block_reduce(isfinite(largest) ? largest : 0, herd_larger());
        double scale = largest > 0 ? 1 / largest : 0;
        for (int k = me; k < rank * z.stride; k += blockDim.x) {
            int i = k / z.stride, j = k % z.stride;
            float value = j < rank ? scale * herd_natural_product(op.gram, of_w, of_j, i, j) : 0;
            z.v[k] = isfinite(value) ? value : 0;
        }
        __syncthreads();
        herd_eigenvectors<MOST, LANES>(z, lengths);
        if (me < rank) {
            int place = 0;
            for (int k = 0; k < rank; k++)
                place += lengths[k] > lengths[me] || (lengths[k] == lengths[me] && k < me);
            places[me] = place;
            singular[place] = lengths[me] * sqrt(largest);
        }
        __syncthreads();
        if (me == 0)
            herd_natural_advance(&op, rank, singular);
        __syncthreads();
        for (int k = me; k < rank * rank; k += blockDim.x) {
            int i = k / rank, j = k % rank;
            herd_natural_mix(&op, places[i], j, z.row(i)[j] / lengths[i] / singular[places[i]],
                             of_w, of_j);
        }
    }
};

/* A group of LANES threads takes each pair of rows. */
template <int MOST, int LANES> static void solve(herd_gpu *gpu, const herd_ng_solve_op *op) {
    constexpr int most_threads = HERD_MIN(MOST / 2 * LANES, 1024);
    int rank = op->mixer.rows, threads = herd_round_up((rank + 1) / 2 * LANES, HERD_WARP);
    void *workspace =
        MOST > SHARED_RANK ? herd_cuda_workspace(gpu, MOST * MOST * sizeof(float)) : NULL;
    herd_launch<most_threads>(gpu, 1, HERD_MIN(threads, most_threads),
                              solver<MOST, LANES>{*op, (float *)workspace});
}

void herd_cuda_ng_solve(herd_gpu *gpu, const herd_ng_solve_op *op) {
    if (op->mixer.rows <= SMALL_RANK)
        solve<SMALL_RANK, 8>(gpu, op);
    else if (op->mixer.rows <= SHARED_RANK)
        solve<SHARED_RANK, 8>(gpu, op);
    else
        solve<HERD_MAX_RANK, HERD_WARP>(gpu, op);
}

/* Gaussian elimination on the upper triangle, which is applied to the identity in the lower one.
 * Row i of the inverse Cholesky factor is then that row over the root of its pivot. */
static HERD_DEVICE void eliminate(herd_square o) {
    for (int k = 0; k + 1 < o.n; k++) {
        const float *pivot = o.row(k);
        for (int i = k + 1 + threadIdx.x / HERD_WARP; i < o.n; i += blockDim.x / HERD_WARP) {
            float share = pivot[i] / pivot[k];
            for (int j = threadIdx.x % HERD_WARP; j < o.n; j += HERD_WARP)
                if (j <= k || j >= i)
                    o.row(i)[j] = j == k ? -share : o.row(i)[j] - share * pivot[j];
        }
        __syncthreads();
    }
}

static HERD_DEVICE float squares_of(const float *row, int cols) {
    float squares = 0;
    for (int c = threadIdx.x; c < cols; c += blockDim.x)
        squares += row[c] * row[c];
    return herd_block_sum(squares);
}

/* Makes row i orthogonal to those above it, with the squared norm e[i]. */
static HERD_DEVICE void orthogonalise(const herd_view &w, int i, const float *e) {
    __shared__ float shares[HERD_MAX_RANK];
    float *row = herd_floats(w, i), after = squares_of(row, w.cols);
    for (int attempt = 0; attempt < HERD_REORTHOGONALIZE_ATTEMPTS; attempt++) {
        if (!herd_has_direction(after))
            for (int c = threadIdx.x; c < w.cols; c += blockDim.x)
                row[c] = herd_random_direction(attempt, i, c);
        float before = squares_of(row, w.cols);
        for (int j = threadIdx.x / HERD_WARP; j < i; j += blockDim.x / HERD_WARP) {
            float dot = 0;
#pragma unroll 8
            for (int c = threadIdx.x % HERD_WARP; c < w.cols; c += HERD_WARP)
                dot += row[c] * herd_floats(w, j)[c];
            dot = herd_warp_reduce(dot, herd_plus());
            if (threadIdx.x % HERD_WARP == 0)
                shares[j] = dot / e[j];
        }
        __syncthreads();
        for (int c = threadIdx.x; c < w.cols; c += blockDim.x) {
            float rest = row[c];
#pragma unroll 8
            for (int j = 0; j < i; j++)
                rest -= shares[j] * herd_floats(w, j)[c];
            row[c] = rest;
        }
        after = squares_of(row, w.cols);
        if (after > HERD_LEAST_REMAINDER * before)
            break;
    }
    for (int c = threadIdx.x; c < w.cols; c += blockDim.x)
        row[c] *= sqrtf(e[i] / after);
    __syncthreads();
}

void herd_cuda_ng_reorthogonalize(herd_gpu *gpu, const herd_ng_reorthogonalize_op *args) {
    int rank = args->mixer.rows;
    float *workspace =
        rank > SHARED_RANK ? (float *)herd_cuda_workspace(gpu, rank * rank * sizeof(float)) : NULL;
    herd_launch<REORTHOGONALIZE_THREADS>(
        gpu, 1, REORTHOGONALIZE_THREADS, [op = *args, rank, workspace] __device__() {
            __shared__ float shared[SHARED_RANK * SHARED_RANK];
            const float *e = herd_floats(op.spectrum, HERD_SPECTRUM_E);
            herd_square o = {workspace ? workspace : shared, rank, rank};
            bool skewed = false, ill_conditioned = false;
            for (int k = threadIdx.x; k < rank * rank; k += REORTHOGONALIZE_THREADS) {
                int i = k / rank, j = k % rank;
                o.v[k] = herd_floats(op.gram, i)[j] * rsqrtf(e[i]) * rsqrtf(e[j]);
                skewed |= !(fabsf(o.v[k] - (i == j)) <= HERD_ORTHOGONAL_ENOUGH);
            }
            if (__syncthreads_or(skewed)) {
                eliminate(o);
                for (int k = threadIdx.x; k < rank * rank; k += REORTHOGONALIZE_THREADS) {
                    int i = k / rank, j = k % rank;
                    float inverse = j > i ? 0 : (j == i ? 1 : o.v[k]) * rsqrtf(o.row(i)[i]);
                    ill_conditioned |=
                        !(fabsf(inverse) < HERD_LARGEST_CORRECTION) || isinf(o.row(i)[i]);
                    herd_floats(op.mixer, i)[j] = inverse * sqrtf(e[i] / e[j]);
                }
                if (!__syncthreads_or(ill_conditioned))
                    return;
                for (int i = 0; i < rank; i++)
                    orthogonalise(op.w, i, e);
            }
            for (int k = threadIdx.x; k < rank * rank; k += REORTHOGONALIZE_THREADS)
                herd_floats(op.mixer, k / rank)[k % rank] = k / rank == k % rank;
        });
}
