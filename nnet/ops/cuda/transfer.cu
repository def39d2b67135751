/* The kernels that the device itself needs, outside any op. */
#include "ops/cuda/launch.cuh"

/* The vectors that are left for the kernel to move. */
static unsigned vectors_of(herd_gpu *gpu, herd_gpu_move move) {
    if (((uintptr_t)move.to | (uintptr_t)move.from | move.size) % sizeof(uint4) == 0)
        return move.size / sizeof(uint4);
    cudaMemcpyAsync(move.to, move.from, move.size, cudaMemcpyDefault, gpu->stream);
    return 0;
}

void herd_cuda_move(herd_gpu *gpu, herd_gpu_move first, herd_gpu_move second) {
    unsigned count = vectors_of(gpu, first);
    herd_each(gpu, count + vectors_of(gpu, second), [=] __device__(unsigned i) {
        if (i < count)
            ((uint4 *)first.to)[i] = ((const uint4 *)first.from)[i];
        else
            ((uint4 *)second.to)[i - count] = ((const uint4 *)second.from)[i - count];
    });
}

static __global__ void empty_kernel() {}

/* All kernels are compiled for the same architectures, so one answers for all. */
cudaError_t herd_cuda_kernel_arch(int *arch) {
    cudaFuncAttributes attributes = {};
    cudaError_t status = cudaFuncGetAttributes(&attributes, empty_kernel);
    *arch = attributes.ptxVersion;
    return status;
}

void herd_cuda_spin(herd_gpu *gpu) {
    herd_each(gpu, 1, [] __device__(unsigned) {
        const long long cycles = 60000; /* Some 30 microseconds. */
        for (long long start = clock64(); clock64() - start < cycles;)
            continue;
    });
}
