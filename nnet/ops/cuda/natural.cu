/* CUDA ops: natural gradient's eigenproblem and reorthogonalisation, a block for each op. */
#include "ops/cuda/tridiagonal.cuh"

/* A matrix of this rank fits in a block's shared memory. Larger ones lie in a workspace. */
enum { SHARED_RANK = 96, REORTHOGONALIZE_THREADS = 512 };

template <int MOST, int LANES> struct solver {
    herd_batch_args<herd_ng_solve_op> batch;
    float *workspace;
    bool fast; /* The eigenvectors may be as rough as the products that use them. */

    HERD_DEVICE void operator()() const {
        constexpr int fast_quads = herd_tridiagonal::MOST * herd_tridiagonal::MOST / 4;
        constexpr int quads = fast_quads + herd_tridiagonal::REFLECTOR_QUADS;
        static_assert(quads >= SHARED_RANK * SHARED_RANK / 4);
        __shared__ herd_quad shared[MOST <= SHARED_RANK ? quads : 1];
        __shared__ double of_w[MOST], of_j[MOST];
        __shared__ float lengths[MOST], singular[MOST];
        __shared__ int places[MOST];
        __shared__ float spectrum[HERD_SPECTRUM_ROWS][MOST];
        herd_ng_solve_op op = batch.v[blockIdx.x];
        int rank = op.mixer.rows, me = threadIdx.x;
        /* One thread walks the spectrum several times, so it works on a copy in shared memory. */
        herd_view stored = op.spectrum;
        op.spectrum.v = spectrum;
        op.spectrum.stride = MOST;
        for (int r = 0; r < HERD_SPECTRUM_ROWS && me < stored.cols; r++)
            spectrum[r][me] = herd_floats(stored, r)[me];
        __syncthreads();
        herd_square z = {MOST <= SHARED_RANK ? (float *)shared
                                             : workspace + blockIdx.x * MOST * MOST,
                         rank, herd_round_up(rank, 4)};
        double largest = 0;
        if (me < rank) {
            herd_natural_blend(&op, me, &of_w[me], &of_j[me]);
            largest = herd_natural_product(op.gram, of_w, of_j, me, me);
        }
        largest = herd_block_reduce(isfinite(largest) ? largest : 0, herd_larger());
        double scale = largest > 0 ? 1 / largest : 0;
#pragma unroll 4
        for (int k = me; k < rank * z.stride; k += blockDim.x) {
            int i = k / z.stride, j = k % z.stride;
            float value = j < rank ? scale * herd_natural_product(op.gram, of_w, of_j, i, j) : 0;
            z.v[k] = isfinite(value) ? value : 0;
        }
        __syncthreads();
        if (MOST > SHARED_RANK || !fast ||
            !herd_distinct_eigenvectors(z, lengths, shared + fast_quads))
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
        for (int r = 0; r < HERD_SPECTRUM_ROWS && me < stored.cols; r++)
            herd_floats(stored, r)[me] = spectrum[r][me];
        for (int k = me; k < rank * rank; k += blockDim.x) {
            int i = k / rank, j = k % rank;
            herd_natural_mix(&op, places[i], j, z.row(i)[j] / lengths[i] / singular[places[i]],
                             of_w, of_j);
        }
    }
};

template <class Args> static int largest_rank(const herd_op *ops, int count) {
    int rank = 0;
    for (int i = 0; i < count; i++)
        rank = HERD_MAX(rank, ((const Args *)ops[i].args)->mixer.rows);
    return rank;
}

/* A group of LANES threads takes each pair of rows. */
template <int MOST, int LANES> static void solve(herd_gpu *gpu, const herd_op *ops, int count) {
    constexpr int most_threads = HERD_MIN(MOST / 2 * LANES, 1024);
    int rank = largest_rank<herd_ng_solve_op>(ops, count);
    int threads = herd_round_up((rank + 1) / 2 * LANES, HERD_WARP);
    void *workspace =
        MOST > SHARED_RANK ? herd_cuda_workspace(gpu, sizeof(float) * count * MOST * MOST) : NULL;
    herd_launch<most_threads, false>(
        gpu, count, HERD_MIN(threads, most_threads),
        solver<MOST, LANES>{herd_args_of<herd_ng_solve_op>(ops, count), (float *)workspace,
                            gpu->dev.precision != HERD_PRECISION_FP32});
}

/* The large ranks go apart, since their sums have another order, and a result must not depend on
 * the batch. */
void herd_cuda_ng_solve_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    herd_op small[HERD_LARGEST_BATCH], large[HERD_LARGEST_BATCH];
    int smalls = 0, larges = 0;
    for (const herd_op *op = ops; op < ops + count; op++)
        (largest_rank<herd_ng_solve_op>(op, 1) <= SHARED_RANK ? small[smalls++] : large[larges++]) =
            *op;
    solve<SHARED_RANK, 8>(gpu, small, smalls);
    if (larges)
        solve<HERD_MAX_RANK, HERD_WARP>(gpu, large, larges);
}

void herd_cuda_ng_solve(herd_gpu *gpu, const herd_ng_solve_op *op) {
    herd_cuda_alone(gpu, herd_cuda_ng_solve_batch, op);
}

/* Up to this, the inverse Cholesky factor is taken to first order, which needs no elimination. */
#define SLIGHT_SKEW 5e-3F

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

void herd_cuda_ng_reorthogonalize_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    int most = largest_rank<herd_ng_reorthogonalize_op>(ops, count);
    float *workspace = most > SHARED_RANK
                           ? (float *)herd_cuda_workspace(gpu, sizeof(float) * count * most * most)
                           : NULL;
    herd_launch<REORTHOGONALIZE_THREADS, false>(
        gpu, count, REORTHOGONALIZE_THREADS,
        [batch = herd_args_of<herd_ng_reorthogonalize_op>(ops, count), most,
         workspace] __device__() {
            __shared__ float shared[SHARED_RANK * SHARED_RANK];
            const herd_ng_reorthogonalize_op &op = batch.v[blockIdx.x];
            const float *e = herd_floats(op.spectrum, HERD_SPECTRUM_E);
            int rank = op.mixer.rows;
            herd_square o = {workspace ? workspace + blockIdx.x * most * most : shared, rank, rank};
            bool skewed = false, far = false, ill_conditioned = false;
            for (int k = threadIdx.x; k < rank * rank; k += REORTHOGONALIZE_THREADS) {
                int i = k / rank, j = k % rank;
                o.v[k] = herd_floats(op.gram, i)[j] * rsqrtf(e[i]) * rsqrtf(e[j]);
                skewed |= !(fabsf(o.v[k] - (i == j)) <= HERD_ORTHOGONAL_ENOUGH);
                far |= !(fabsf(o.v[k] - (i == j)) <= SLIGHT_SKEW);
            }
            bool slight = __syncthreads_or(skewed);
            if (__syncthreads_or(far)) {
                slight = false;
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
            for (int k = threadIdx.x; k < rank * rank; k += REORTHOGONALIZE_THREADS) {
                int i = k / rank, j = k % rank;
                float inverse = !slight || j > i ? i == j : j == i ? rsqrtf(o.v[k]) : -o.v[k];
                herd_floats(op.mixer, i)[j] = slight ? inverse * sqrtf(e[i] / e[j]) : inverse;
            }
        });
}

void herd_cuda_ng_reorthogonalize(herd_gpu *gpu, const herd_ng_reorthogonalize_op *op) {
    herd_cuda_alone(gpu, herd_cuda_ng_reorthogonalize_batch, op);
}
