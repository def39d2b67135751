/* Sums over a block, over columns and over a whole matrix. Their order is fixed, so they repeat
 * exactly: blocks leave partial sums in a workspace, and the last to finish adds them up. */
#ifndef HERD_OPS_CUDA_REDUCE_CUH
#define HERD_OPS_CUDA_REDUCE_CUH

#include "ops/cuda/typed.cuh"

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

/* A quad that another block of this kernel has written. */
HERD_DEVICE herd_quad herd_load_shared_result(const herd_quad *at) {
    float4 q = __ldcg((const float4 *)at);
    return {{{q.x, q.y, q.z, q.w}}};
}

struct herd_grid_sum_room {
    float *partials;
    unsigned *counter;
};

template <int N>
herd_grid_sum_room herd_room_for_grid_sum(herd_gpu *gpu, unsigned blocks, unsigned runs = 1) {
    return {(float *)herd_cuda_workspace(gpu, blocks * N * sizeof(float)),
            herd_cuda_counters(gpu, runs)};
}

/* Sums over a run of blocks, or the whole grid. True in the one thread that gets the result. */
template <int N>
HERD_DEVICE bool herd_grid_sum(herd_floats_of<N> &sums, herd_grid_sum_room room,
                               herd_block_run run = {0, 0, gridDim.x}) {
    sums = herd_block_sum(sums);
    if (run.count > 1) {
        if (threadIdx.x == 0)
            ((herd_floats_of<N> *)room.partials)[blockIdx.x] = sums;
        if (!herd_is_last(room.counter + run.number, run.count))
            return false;
        sums = {};
        for (unsigned block = threadIdx.x; block < run.count; block += blockDim.x)
            HERD_UNROLLED (k, N)
                sums[k] += __ldcg(room.partials + (run.first + block) * N + k);
        sums = herd_block_sum(sums);
    }
    return threadIdx.x == 0;
}

template <int N, class Add, class Finish> struct herd_total_work {
    unsigned quads, count;
    herd_grid_sum_room room;
    Add add;
    Finish finish;

    HERD_DEVICE void operator()() const {
        herd_floats_of<N> sums = {};
        for (unsigned i = blockIdx.x * HERD_BLOCK + threadIdx.x; i < count;
             i += gridDim.x * HERD_BLOCK)
            add(i / quads, i % quads * 4, sums);
        if (herd_grid_sum(sums, room))
            finish(sums);
    }
};

/* add(r, c, sums) for each quad, and then finish(sums) in one thread, on N floats. */
template <int N, class Add, class Finish>
void herd_sum_all(herd_gpu *gpu, int rows, int cols, Add add, Finish finish) {
    unsigned quads = herd_blocks(cols, 4), count = rows * quads;
    unsigned blocks = HERD_MIN(count / (2 * HERD_BLOCK) + 1, 8U * gpu->processors);
    herd_launch(gpu, blocks, HERD_BLOCK,
                herd_total_work<N, Add, Finish>{
                    quads, count, herd_room_for_grid_sum<N>(gpu, blocks), add, finish});
}

/* A block takes a strip of columns, and some of its rows. */
enum { HERD_STRIP_QUADS = 16, HERD_STRIP = 64, HERD_STRIP_ROWS = HERD_BLOCK / HERD_STRIP_QUADS };

/* Shares out a matrix so that each thread keeps to one column of quads, and to rows that lie a
 * multiple of `period` apart. All blocks fit on the card at once, if RESIDENT fit on a processor.
 */
struct herd_strips {
    int rows, cols, step;
    unsigned count, blocks; /* The strips, and the blocks of each. */

    herd_strips(herd_gpu *gpu, int rows, int cols, int period, int resident)
        : rows(rows), cols(cols), count(herd_blocks(cols, HERD_STRIP)) {
        period = HERD_MAX(period, 1);
        int fitting = resident * gpu->processors / HERD_MAX(count, 1U) * HERD_STRIP_ROWS;
        step = HERD_MAX(HERD_MIN(fitting, herd_round_up((rows + 1) / 2, HERD_STRIP_ROWS)),
                        (int)HERD_STRIP_ROWS);
        step = HERD_MAX(step / period, 1) * period;
        blocks = herd_blocks(step, HERD_STRIP_ROWS);
    }
    HERD_DEVICE int column() const {
        return blockIdx.x * HERD_STRIP + 4 * threadIdx.x;
    }
    HERD_DEVICE herd_own_rows own_rows() const {
        return {(int)(blockIdx.y * HERD_STRIP_ROWS + threadIdx.y), step, rows};
    }
    HERD_DEVICE bool has_work() const {
        return column() < cols && own_rows().first < min(step, rows);
    }
    template <int RESIDENT, class F> void launch(herd_gpu *gpu, F body) const {
        herd_launch<RESIDENT * HERD_BLOCK>(gpu, dim3(count, blocks),
                                           dim3(HERD_STRIP_QUADS, HERD_STRIP_ROWS), body);
    }
};

template <class F> struct herd_strip_work {
    herd_strips strips;
    F f;
    HERD_DEVICE void operator()() const {
        if (strips.has_work())
            f(strips.own_rows(), strips.column());
    }
};

/* f(own rows, c) in each thread. */
template <class F> void herd_each_strip(herd_gpu *gpu, int rows, int cols, int period, F f) {
    herd_strips strips(gpu, rows, cols, period, 4);
    strips.launch<4>(gpu, herd_strip_work<F>{strips, f});
}

struct herd_always {
    HERD_DEVICE bool operator()(int) const {
        return true;
    }
};

template <int N, bool ALWAYS_ADDS, class Add, class Finish, class Due> struct herd_column_work {
    herd_strips strips;
    herd_quad *partials; /* [strip][block][N][HERD_STRIP_QUADS] */
    unsigned *counters;
    Add add;
    Finish finish;
    Due due;

    /* Leaves the block's sums for column i of the strip in thread i. */
    static HERD_DEVICE void fold(const herd_quad *sums, float *totals, int thread) {
        __shared__ herd_quad strip[N][HERD_STRIP_ROWS / 2][HERD_STRIP_QUADS];
        HERD_UNROLLED (k, N) {
            herd_quad of_warp = sums[k] + herd_exchange(sums[k], HERD_STRIP_QUADS);
            if (threadIdx.y % 2 == 0)
                strip[k][threadIdx.y / 2][threadIdx.x] = of_warp;
        }
        __syncthreads();
        HERD_UNROLLED (k, N) {
            totals[k] = 0;
            if (thread < HERD_STRIP)
                HERD_UNROLLED (y, HERD_STRIP_ROWS / 2)
                    totals[k] += ((const float *)strip[k][y])[thread];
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
            HERD_UNROLLED (k, N)
                sums[k] = sums[k] + herd_load_shared_result(
                                        strip + (block * N + k) * HERD_STRIP_QUADS + threadIdx.x);
        fold(sums, totals, thread);
        return true;
    }

    HERD_DEVICE void operator()() const {
        int first = blockIdx.x * HERD_STRIP, thread = threadIdx.y * HERD_STRIP_QUADS + threadIdx.x;
        bool is_due = due(first);
        if (!is_due && !ALWAYS_ADDS)
            return;
        herd_quad sums[N] = {};
        if (strips.has_work())
            add(strips.own_rows(), strips.column(), sums);
        if (!is_due)
            return;
        float totals[N];
        fold(sums, totals, thread);
        if ((gridDim.y == 1 || join(totals, thread)) && thread < HERD_STRIP &&
            first + thread < strips.cols)
            finish(first + thread, totals);
    }
};

/* add(own rows, c, sums) in each thread, on N quads, and then finish(c, totals) for each column, on
 * N floats. A strip is skipped unless due(its first column), but for `add` if it ALWAYS_ADDS. */
template <int N, bool ALWAYS_ADDS = false, class Add, class Finish, class Due = herd_always>
void herd_sum_strips(herd_gpu *gpu, int rows, int cols, int period, Add add, Finish finish,
                     Due due = Due()) {
    constexpr int resident = N > 4 ? 1 : 3; /* Many sums need many registers. */
    herd_strips strips(gpu, rows, cols, period, resident);
    size_t size = (size_t)strips.count * strips.blocks * N * HERD_STRIP * sizeof(float);
    strips.launch<resident>(gpu, herd_column_work<N, ALWAYS_ADDS, Add, Finish, Due>{
                                     strips, (herd_quad *)herd_cuda_workspace(gpu, size),
                                     herd_cuda_counters(gpu, strips.count), add, finish, due});
}

template <class Add> struct herd_row_by_row {
    Add add;
    HERD_DEVICE void operator()(herd_own_rows rows, int c, herd_quad *sums) const {
        for (int r = rows.first; r < rows.end; r += rows.step)
            add(r, c, sums);
    }
};

/* Likewise with add(r, c, sums) for each quad. */
template <int N, class Add, class Finish, class Due = herd_always>
void herd_sum_columns(herd_gpu *gpu, int rows, int cols, Add add, Finish finish, Due due = Due()) {
    herd_sum_strips<N>(gpu, rows, cols, 1, herd_row_by_row<Add>{add}, finish, due);
}

#endif
