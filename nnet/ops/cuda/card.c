/* Choosing among the visible cards. */
#include <dlfcn.h>
#include <stdlib.h>

#include "ops/card_list.h"
#include "ops/cuda/gpu.h"

typedef struct {
    int number;
    unsigned long long free;
} candidate;

/* Asks the driver's management library, since asking CUDA would start a context on every card. Its
 * header is not part of every toolkit. Without the library the cards keep their order. */
static void find_free_memory(candidate *cards, int count) {
    typedef struct {
        unsigned long long total, free, used;
    } memory_info;
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    if (!nvml)
        return;
    int (*start)(void) = dlsym(nvml, "nvmlInit_v2"), (*stop)(void) = dlsym(nvml, "nvmlShutdown");
    int (*find)(const char *, void **) = dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2");
    int (*measure)(void *, memory_info *) = dlsym(nvml, "nvmlDeviceGetMemoryInfo");
    if (!start || !stop || !find || !measure || start() != 0)
        return;
    for (candidate *c = cards; c < cards + count; c++) {
        char bus[32];
        void *handle;
        memory_info memory;
        if (cudaDeviceGetPCIBusId(bus, sizeof bus, c->number) == cudaSuccess &&
            find(bus, &handle) == 0 && measure(handle, &memory) == 0)
            c->free = memory.free;
    }
    stop();
}

static int by_free_memory(const void *a, const void *b) {
    const candidate *x = a, *y = b;
    return x->free != y->free ? (x->free < y->free) - (x->free > y->free) : x->number - y->number;
}

/* So many cards from `first` on, with the emptiest first. */
static candidate *rank_cards(herd_ctx *cx, int first, int count) {
    candidate *cards = HERD_NEW(cx, candidate, count);
    for (int i = 0; i < count; i++)
        cards[i].number = first + i;
    if (count > 1)
        find_free_memory(cards, count);
    qsort(cards, count, sizeof *cards, by_free_memory);
    return cards;
}

static const char *uuid_of(herd_ctx *cx, int card) {
    struct cudaDeviceProp properties = {0};
    cudaGetDeviceProperties(&properties, card);
    const char *text = "GPU";
    for (int i = 0; i < HERD_LEN(properties.uuid.bytes); i++)
        text = herd_format(cx, "%s%s%02x", text,
                           i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                           (unsigned char)properties.uuid.bytes[i]);
    return text;
}

/* herd_gpu_list_cards finds this by its name. */
__attribute__((visibility("default"))) herd_card_list herd_cuda_list_cards(herd_ctx *cx) {
    herd_card_list list = {0};
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess)
        return list;
    const candidate *cards = rank_cards(cx, 0, count);
    for (int i = 0; i < count; i++)
        *HERD_PUSH(cx, list) = (herd_listed_card){cards[i].number, uuid_of(cx, cards[i].number)};
    return list;
}

static void describe(herd_gpu *gpu) {
    struct cudaDeviceProp properties;
    if (!herd_cuda_check(gpu, cudaGetDeviceProperties(&properties, gpu->dev.card),
                         "asking its name"))
        return;
    gpu->dev.name = herd_strdup(gpu->cx, properties.name);
    gpu->capability = 10 * properties.major + properties.minor;
    gpu->processors = properties.multiProcessorCount;
    cudaError_t status = herd_cuda_kernel_arch(&gpu->kernel_arch);
    gpu->dev.splices_products = gpu->kernel_arch >= HERD_AMPERE;
    cudaGetLastError();
    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction)
        herd_fail(gpu->dev.cx,
                  "no usable GPU: Herd was built without code for the %s; run make again with %d "
                  "in CUDA_ARCH, or without CUDA_ARCH%s",
                  gpu->dev.name, gpu->capability,
                  gpu->capability < HERD_TURING ? ", and with CUDA 12: later ones lack this card"
                                                : "");
    herd_cuda_check(gpu, status, "loading Herd's kernels");
}

void herd_cuda_take_card(herd_gpu *gpu, int card) {
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess || count == 0) {
        herd_fail(gpu->dev.cx, "no usable GPU: %s",
                  status == cudaErrorInsufficientDriver
                      ? "the NVIDIA driver is missing, or older than the CUDA that built Herd"
                      : cudaGetErrorString(status ? status : cudaErrorNoDevice));
        return;
    }
    if (card != HERD_ANY_CARD && (card < 0 || card >= count)) {
        herd_fail(gpu->dev.cx, "no usable GPU: there is no card %d among the %d visible", card,
                  count);
        return;
    }
    count = card == HERD_ANY_CARD ? count : 1;
    const candidate *cards = rank_cards(gpu->cx, HERD_MAX(card, 0), count);
    /* A card refuses if it is full, or in exclusive mode and taken. */
    for (int i = 0; i < count; i++) {
        gpu->dev.card = cards[i].number;
        status = cudaSetDevice(gpu->dev.card);
        cudaGetLastError();
        if (status == cudaSuccess) {
            describe(gpu);
            return;
        }
    }
    bool busy = status == cudaErrorDevicesUnavailable || status == cudaErrorMemoryAllocation;
    herd_fail(gpu->dev.cx, "%s: %s", busy ? HERD_GPU_BUSY : "no usable GPU",
              cudaGetErrorString(status));
}
