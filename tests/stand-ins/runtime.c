/* Stands in for the calls to the CUDA runtime and to NVML with which card.c chooses a card. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ops/cuda/gpu.h"
#include "tests/stand-ins/pc.h"

enum { OLDEST_WITH_CODE = 75 };

static _Thread_local int current;
static bool has_context[PRETEND_MAX_CARDS];

static int capability_of(int card) {
    return (int)pretend_setting(card, "capability", 86);
}

cudaError_t cudaGetDeviceCount(int *count) {
    for (*count = 0; pretend_card(*count) >= 0;)
        ++*count;
    if (pretend_setting(PRETEND_WHOLE_PC, "old-driver", 0))
        return cudaErrorInsufficientDriver;
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    int card = pretend_card(device), capability = capability_of(card);
    *properties = (struct cudaDeviceProp){.name = "Pretend GPU",
                                          .uuid.bytes[15] = (char)card,
                                          .major = capability / 10,
                                          .minor = capability % 10,
                                          .multiProcessorCount = 68,
                                          .totalGlobalMem = pretend_total_memory(card)};
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device) {
    snprintf(pciBusId, len, "%d", pretend_card(device));
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    int card = pretend_card(device);
    if (!has_context[card]) {
        usleep((useconds_t)(1000 * pretend_setting(card, "context-ms", 0)));
        if (!pretend_take_memory(card, (size_t)(pretend_setting(card, "context-mb", 0) * 0x1p20)))
            return cudaErrorMemoryAllocation;
        has_context[card] = true;
        pretend_note("context %d", card);
    }
    current = card;
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void) {
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorMemoryAllocation ? "out of memory"
           : error == cudaErrorNoDevice       ? "no CUDA-capable device is detected"
                                              : "a pretend error";
}

cudaError_t herd_cuda_kernel_arch(int *arch) {
    *arch = capability_of(current);
    return *arch < OLDEST_WITH_CODE ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

int nvmlInit_v2(void) {
    return 0;
}

int nvmlShutdown(void) {
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **handle) {
    *handle = &has_context[strtol(bus, NULL, 10)];
    return 0;
}

int nvmlDeviceGetMemoryInfo(void *handle, unsigned long long total_free_used[3]) {
    int card = (int)((bool *)handle - has_context);
    total_free_used[0] = pretend_total_memory(card);
    total_free_used[1] = pretend_free_memory(card);
    total_free_used[2] = total_free_used[0] - total_free_used[1];
    return 0;
}
