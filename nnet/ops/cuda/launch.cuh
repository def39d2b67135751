/* The shapes of launch that ops are made of. Each takes the op's work as a __device__ lambda, which
 * captures the op's arguments by value, and does nothing when there is none. */
#ifndef HERD_OPS_CUDA_LAUNCH_CUH
#define HERD_OPS_CUDA_LAUNCH_CUH

#include <type_traits>

#include "ops/cuda/quad.cuh"

#define HERD_HOPPER 90

enum { HERD_WARP = 32, HERD_BLOCK = 256, HERD_WIDEST_ROW_BLOCK = 512 };

/* Lets a kernel index its arguments where they lie, without a copy for each thread. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define HERD_IN_PLACE const
#else
#define HERD_IN_PLACE const __grid_constant__
#endif

static inline __host__ __device__ unsigned herd_blocks(size_t count, unsigned each) {
    return (unsigned)((count + each - 1) / each);
}

template <int MOST_THREADS, bool BRIEF, class F>
__global__ void __launch_bounds__(MOST_THREADS) herd_kernel(HERD_IN_PLACE F body) {
#if __CUDA_ARCH__ >= 10 * HERD_HOPPER
    cudaGridDependencySynchronize();
    if (BRIEF)
        cudaTriggerProgrammaticLaunchCompletion();
#endif
    body();
}

/* A launch on the GPU's stream. The attribute may be NULL. */
static inline cudaLaunchConfig_t herd_launch_config(const herd_gpu *gpu, dim3 grid, dim3 block,
                                                    size_t shared_bytes,
                                                    cudaLaunchAttribute *attribute) {
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.dynamicSmemBytes = shared_bytes;
    config.stream = gpu->stream;
    config.attrs = attribute;
    config.numAttrs = attribute != NULL;
    return config;
}

/* Runs body() in every thread of a grid. Programmatic dependent launch starts a kernel while those
 * that it follows are still running, which hides most of the pause between small ones. It is safe
 * only if the kernel itself waits for them, as code compiled for Hopper or later does.
 * A long kernel with few blocks is not BRIEF: its followers would fill the card while they wait. */
template <int MOST_THREADS = HERD_BLOCK, bool BRIEF = true, class F>
void herd_launch(herd_gpu *gpu, dim3 grid, dim3 block, F body, size_t shared_bytes = 0) {
    if (!grid.x || !grid.y || !grid.z || herd_error(gpu->dev.cx))
        return;
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = herd_launch_config(gpu, grid, block, shared_bytes,
                                                   gpu->kernel_arch >= HERD_HOPPER ? &early : NULL);
    cudaLaunchKernelEx(&config, herd_kernel<MOST_THREADS, BRIEF, F>, body);
}

/* The arguments of a batch of ops, for a kernel to capture. */
template <class Args, int MOST = HERD_LARGEST_BATCH> struct herd_batch_args { Args v[MOST]; };

template <class Args, int MOST = HERD_LARGEST_BATCH>
herd_batch_args<Args, MOST> herd_args_of(const herd_op *ops, int count) {
    herd_batch_args<Args, MOST> batch = {};
    for (int i = 0; i < count; i++)
        batch.v[i] = *(const Args *)ops[i].args;
    return batch;
}

/* A run of blocks in a one-dimensional grid: which run it is, where it starts, and its length. */
struct herd_block_run {
    unsigned number, first, count;
};

/* Gives each op of a batch a run of blocks. Call add for each, and launch `total` blocks. */
template <int MOST> struct herd_block_runs {
    unsigned count, total, ends[MOST];

    void add(unsigned blocks) {
        ends[count++] = total += blocks;
    }
    HERD_DEVICE herd_block_run own() const {
        unsigned number = 0;
        HERD_UNROLLED (i, MOST)
            number += i < count && ends[i] <= blockIdx.x;
        unsigned first = number ? ends[number - 1] : 0;
        return {number, first, ends[number] - first};
    }
};

/* The largest size(arguments) of a batch. */
template <class Args, class F> unsigned herd_largest_of(const herd_op *ops, int count, F size) {
    unsigned largest = 0;
    for (int i = 0; i < count; i++)
        largest = HERD_MAX(largest, (unsigned)size(*(const Args *)ops[i].args));
    return largest;
}

template <class F> struct herd_index_work {
    unsigned count;
    F f;
    HERD_DEVICE void operator()() const {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < count)
            f(i);
    }
};

/* f(i) for i in 0 .. count - 1. */
template <class F> void herd_each(herd_gpu *gpu, size_t count, F f) {
    herd_launch(gpu, herd_blocks(count, HERD_BLOCK), HERD_BLOCK,
                herd_index_work<F>{(unsigned)count, f});
}

template <class F> struct herd_quad_work {
    unsigned quads; /* In a row. */
    F f;
    HERD_DEVICE void operator()(unsigned i) const {
        f(i / quads, i % quads * 4);
    }
};

/* f(r, c) for each row, and every fourth column. */
template <class F> void herd_each_quad(herd_gpu *gpu, int rows, int cols, F f) {
    unsigned quads = herd_blocks(cols, 4);
    herd_each(gpu, (size_t)rows * quads, herd_quad_work<F>{quads, f});
}

template <class F> struct herd_row_work {
    F f;
    HERD_DEVICE void operator()() const {
        f(blockIdx.x);
    }
};

/* f(r) in all the threads of one block for each row. They share it out with HERD_OWN_QUADS. */
template <class F> void herd_each_row(herd_gpu *gpu, int rows, int cols, F f) {
    unsigned quads = herd_blocks(HERD_MAX(cols, 1), 4);
    unsigned rounds = herd_blocks(quads, HERD_WIDEST_ROW_BLOCK);
    herd_launch<HERD_WIDEST_ROW_BLOCK>(
        gpu, rows, herd_blocks(quads, rounds * HERD_WARP) * HERD_WARP, herd_row_work<F>{f});
}

#define HERD_OWN_QUADS(c, cols) for (int c = 4 * threadIdx.x; c < (cols); c += 4 * blockDim.x)

/* A row that is read more than once. A thread keeps its first quad, which is often its only one. */
template <class Source> struct herd_held_row {
    const Source &source;
    int r;
    herd_quad first;
    HERD_DEVICE herd_quad operator()(int c) const {
        return c == 4 * threadIdx.x ? first : herd_load(source, r, c);
    }
};

template <class Source> HERD_DEVICE herd_held_row<Source> herd_hold(const Source &source, int r) {
    return {source, r, herd_load(source, r, 4 * threadIdx.x)};
}

#endif
