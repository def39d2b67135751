/* The kernels that the device itself needs, outside any op. */
#include "ops/cuda/launch.cuh"

template <class T> static void move_as(herd_gpu *gpu, void *to, const void *from, size_t size) {
    herd_each(gpu, size / sizeof(T),
              [=] __device__(unsigned i) { ((T *)to)[i] = ((const T *)from)[i]; });
}

void herd_cuda_move(herd_gpu *gpu, void *to, const void *from, size_t size) {
    if (((uintptr_t)to | (uintptr_t)from | size) % sizeof(uint4) == 0)
        move_as<uint4>(gpu, to, from, size);
    else
        cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, gpu->stream);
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
