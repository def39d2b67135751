/* Sums over a block, over columns and over a whole matrix. Their order is fixed, so they repeat
 * exactly: blocks leave partial sums in a workspace, and the last to finish adds them up. */
#ifndef HERD_OPS_CUDA_REDUCE_CUH
#define HERD_OPS_CUDA_REDUCE_CUH

#include "ops/cuda/launch.cuh"

template <class T> HERD_DEVICE T herd_exchange(T value, int distance) {
    int words[sizeof(T) / sizeof(int)];
    memcpy(words, &value, sizeof value);
    HERD_UNROLLED (i, (int)(sizeof(T) / sizeof(int)))
        words[i] = __shfl_xor_sync(~0U, words[i], distance);
    memcpy(&value, words, sizeof value);
    return value;
}

/* Combines over each group of LANES threads of a whole warp. All get the result. */
template <int LANES = HERD_WARP, class T, class F>
HERD_DEVICE T herd_warp_reduce(T value, F combine) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        value = combine(value, herd_exchange(value, distance));
    return value;
}

/* Likewise over a one-dimensional block of whole warps. */
template <class T, class F> HERD_DEVICE T herd_block_reduce(T value, F combine) {
    __shared__ T of_warps[HERD_WARP];
    value = herd_warp_reduce(value, combine);
    if (threadIdx.x % HERD_WARP == 0)
        of_warps[threadIdx.x / HERD_WARP] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < blockDim.x / HERD_WARP; warp++)
        value = combine(value, of_warps[warp]);
    __syncthreads();
    return value;
}

struct herd_plus {
    template <class T> HERD_DEVICE T operator()(T a, T b) const {
        return a + b;
    }
    template <int N>
    HERD_DEVICE herd_floats_of<N> operator()(herd_floats_of<N> a, herd_floats_of<N> b) const {
        HERD_UNROLLED (i, N)
            a[i] += b[i];
        return a;
    }
};

struct herd_larger {
    template <class T> HERD_DEVICE T operator()(T a, T b) const {
        return max(a, b);
    }
};

template <class T> HERD_DEVICE T herd_block_sum(T value) {
    return herd_block_reduce(value, herd_plus());
}

/* True in the last of `blocks` blocks to get here, which can then read what the others wrote, with
 * __ldcg. It leaves the counter at zero. */
HERD_DEVICE bool herd_is_last(unsigned *counter, unsigned blocks) {
    __threadfence();
    __syncthreads();
    bool last =
        threadIdx.x == 0 && threadIdx.y == 0 && atomicInc(counter, blocks - 1) == blocks - 1;
    if (last)
        __threadfence();
    return __syncthreads_or(last);
}

template <int N, class Add, class Finish> struct herd_total_work {
    unsigned quads, count;
    float *partials;
    unsigned *counter;
    Add add;
    Finish finish;

    HERD_DEVICE void operator()() const {
        herd_floats_of<N> sums = {};
        for (unsigned i = blockIdx.x * HERD_BLOCK + threadIdx.x; i < count;
             i += gridDim.x * HERD_BLOCK)
            add(i / quads, i % quads * 4, sums);
        sums = herd_block_sum(sums);
        if (gridDim.x > 1) {
            if (threadIdx.x == 0)
                ((herd_floats_of<N> *)partials)[blockIdx.x] = sums;
            if (!herd_is_last(counter, gridDim.x))
                return;
            sums = {};
            for (unsigned block = threadIdx.x; block < gridDim.x; block += HERD_BLOCK)
                HERD_UNROLLED (k, N)
                    sums[k] += __ldcg(partials + block * N + k);
            sums = herd_block_sum(sums);
        }
        if (threadIdx.x == 0)
            finish(sums);
    }
};

/* add(r, c, sums) for each quad, and then finish(sums) in one thread, on N floats. */
template <int N, class Add, class Finish>
void herd_sum_all(herd_gpu *gpu, int rows, int cols, Add add, Finish finish) {
    unsigned quads = herd_blocks(cols, 4), count = rows * quads;
    unsigned blocks = HERD_MIN(count / (2 * HERD_BLOCK) + 1, 8U * gpu->processors);
    float *partials = (float *)herd_cuda_workspace(gpu, blocks * N * sizeof(float));
    herd_launch(gpu, blocks, HERD_BLOCK,
                herd_total_work<N, Add, Finish>{quads, count, partials, herd_cuda_counters(gpu, 1),
                                                add, finish});
}

/* A block takes a strip of columns, and some of its rows. */
enum { HERD_STRIP_QUADS = 16, HERD_STRIP = 64, HERD_STRIP_ROWS = HERD_BLOCK / HERD_STRIP_QUADS };

struct herd_always {
    HERD_DEVICE bool operator()(int) const {
        return true;
    }
};

template <int N, class Add, class Finish, class Due> struct herd_column_work {
    int rows, cols;
    herd_quad *partials; /* [strip][block][N][HERD_STRIP_QUADS] */
    unsigned *counters;
    Add add;
    Finish finish;
    Due due;

    /* Leaves the block's sums for column i of the strip in thread i. */
    static HERD_DEVICE void fold(const herd_quad *sums, float *totals, int thread) {
        __shared__ herd_quad strip[HERD_STRIP_ROWS][HERD_STRIP_QUADS];
        HERD_UNROLLED (k, N) {
            strip[threadIdx.y][threadIdx.x] = sums[k];
            __syncthreads();
            totals[k] = 0;
            if (thread < HERD_STRIP)
                HERD_UNROLLED (y, HERD_STRIP_ROWS)
                    totals[k] += ((const float *)strip[y])[thread];
            __syncthreads();
        }
    }

    /* Replaces the block's totals by the strip's, in the last block of the strip. */
    HERD_DEVICE bool join(float *totals, int thread) const {
        herd_quad *strip = partials + (size_t)blockIdx.x * gridDim.y * N * HERD_STRIP_QUADS;
        if (thread < HERD_STRIP)
            HERD_UNROLLED (k, N)
                ((float *)strip)[(blockIdx.y * N + k) * HERD_STRIP + thread] = totals[k];
        if (!herd_is_last(counters + blockIdx.x, gridDim.y))
            return false;
        herd_quad sums[N] = {};
        for (unsigned block = threadIdx.y; block < gridDim.y; block += HERD_STRIP_ROWS)
            HERD_UNROLLED (k, N) {
                float4 part =
                    __ldcg((float4 *)strip + (block * N + k) * HERD_STRIP_QUADS + threadIdx.x);
                sums[k] = sums[k] + herd_quad{{{part.x, part.y, part.z, part.w}}};
            }
        fold(sums, totals, thread);
        return true;
    }

    HERD_DEVICE void operator()() const {
        int first = blockIdx.x * HERD_STRIP, c = first + 4 * threadIdx.x;
        int thread = threadIdx.y * HERD_STRIP_QUADS + threadIdx.x;
        if (!due(first))
            return;
        herd_quad sums[N] = {};
        for (int r = blockIdx.y * HERD_STRIP_ROWS + threadIdx.y; r < rows && c < cols;
             r += gridDim.y * HERD_STRIP_ROWS)
            add(r, c, sums);
        float totals[N];
        fold(sums, totals, thread);
        if ((gridDim.y == 1 || join(totals, thread)) && thread < HERD_STRIP &&
            first + thread < cols)
            finish(first + thread, totals);
    }
};

/* add(r, c, sums) for each quad, on N quads, and then finish(c, totals) for each column, on N
 * floats. A strip is skipped unless due(its first column). */
template <int N, class Add, class Finish, class Due = herd_always>
void herd_sum_columns(herd_gpu *gpu, int rows, int cols, Add add, Finish finish, Due due = Due()) {
    if (cols == 0)
        return;
    unsigned strips = herd_blocks(cols, HERD_STRIP);
    unsigned blocks = HERD_MIN(herd_blocks(HERD_MAX(rows, 1), 2 * HERD_STRIP_ROWS),
                               herd_blocks(6 * gpu->processors, strips));
    size_t size = (size_t)strips * blocks * N * HERD_STRIP * sizeof(float);
    herd_launch(gpu, dim3(strips, blocks), dim3(HERD_STRIP_QUADS, HERD_STRIP_ROWS),
                herd_column_work<N, Add, Finish, Due>{
                    rows, cols, (herd_quad *)herd_cuda_workspace(gpu, size),
                    herd_cuda_counters(gpu, strips), add, finish, due});
}

#endif
