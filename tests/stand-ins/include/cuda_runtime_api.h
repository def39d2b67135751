/* As much of the CUDA runtime's interface as nnet/ops/cuda/card.c and gpu.h use. runtime.c stands
 * in for it, so the tests need no toolkit. */
#ifndef HERD_TESTS_STAND_INS_CUDA_RUNTIME_API_H
#define HERD_TESTS_STAND_INS_CUDA_RUNTIME_API_H

#include <stddef.h>

typedef void *cudaStream_t, *cudaEvent_t, *cudaGraph_t, *cudaGraphExec_t, *cudaGraphNode_t;

typedef enum {
    cudaSuccess,
    cudaErrorDevicesUnavailable,
    cudaErrorInsufficientDriver,
    cudaErrorInvalidDeviceFunction,
    cudaErrorMemoryAllocation,
    cudaErrorNoDevice,
    cudaErrorNoKernelImageForDevice,
} cudaError_t;

struct cudaDeviceProp {
    char name[256];
    struct {
        char bytes[16];
    } uuid;
    int major, minor, multiProcessorCount, l2CacheSize, cooperativeLaunch;
    size_t totalGlobalMem, sharedMemPerBlockOptin, sharedMemPerMultiprocessor;
};

cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device);
cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetLastError(void);
const char *cudaGetErrorString(cudaError_t error);

#endif
