/* Loans last as long as the device, because recorded graphs keep their addresses. */
#include "ops/cuda/gpu.h"

enum { SMALLEST_LOAN = 1024, SLAB = 32 << 20 };

/* Steps run one after another, and so do the ops of a step that is not being recorded. */
static bool is_returned(const herd_gpu *gpu, const herd_loan *loan) {
    if (!gpu->order || loan->user < gpu->first_serial)
        return loan->user != gpu->serial;
    return herd_precedes(gpu->order, (int)(loan->user - gpu->first_serial),
                         (int)(gpu->serial - gpu->first_serial));
}

static void *carve(herd_gpu *gpu, size_t size) {
    if (size > gpu->unlent_size) {
        size_t slab_size = HERD_MAX(size, SLAB);
        gpu->unlent = gpu->dev.alloc(&gpu->dev, slab_size, false);
        gpu->unlent_size = gpu->unlent ? slab_size : 0;
        if (!gpu->unlent)
            return NULL;
        *HERD_PUSH(gpu->cx, gpu->slabs) = gpu->unlent;
    }
    gpu->unlent_size -= size;
    return gpu->unlent + gpu->unlent_size;
}

static void *lend(herd_gpu *gpu, size_t wanted, bool counters) {
    size_t size = SMALLEST_LOAN;
    while (size < wanted)
        size *= 2;
    HERD_EACH (loan, gpu->loans)
        if (loan->size == size && loan->counters == counters && is_returned(gpu, loan)) {
            loan->user = gpu->serial;
            return loan->memory;
        }
    void *memory = carve(gpu, size);
    if (memory)
        *HERD_PUSH(gpu->cx, gpu->loans) = (herd_loan){memory, size, counters, gpu->serial};
    return memory;
}

void *herd_cuda_workspace(herd_gpu *gpu, size_t size) {
    return lend(gpu, size, false);
}

unsigned *herd_cuda_counters(herd_gpu *gpu, int count) {
    return lend(gpu, count * sizeof(unsigned), true);
}
