/* Workspaces of kernels. They last as long as the device, because recorded graphs keep their
 * addresses. */
#include "ops/cuda/gpu.h"

enum { SMALLEST_WORKSPACE = 1024, SLAB = 32 << 20 };

/* Steps run one after another, and so do the ops of a step that is not being recorded. */
static bool is_free(const herd_gpu *gpu, const herd_workspace *workspace) {
    if (!gpu->order || workspace->user < gpu->first_serial)
        return workspace->user != gpu->serial;
    return herd_precedes(gpu->order, (int)(workspace->user - gpu->first_serial),
                         (int)(gpu->serial - gpu->first_serial));
}

static void *take_from_slab(herd_gpu *gpu, size_t size) {
    if (size > gpu->slab_free) {
        size_t slab_size = HERD_MAX(size, SLAB);
        gpu->slab = gpu->dev.alloc(&gpu->dev, slab_size, false);
        gpu->slab_free = gpu->slab ? slab_size : 0;
        if (!gpu->slab)
            return NULL;
        *HERD_PUSH(gpu->cx, gpu->slabs) = gpu->slab;
    }
    gpu->slab_free -= size;
    return gpu->slab + gpu->slab_free;
}

/* A graph needs workspaces for all the ops that run side by side, but the step can do without a
 * graph. So a recording must leave room for a further slab. */
static bool has_room_to_record(herd_gpu *gpu, size_t size) {
    return size <= gpu->slab_free || gpu->dev.room(&gpu->dev) >= HERD_MAX(size, SLAB) + SLAB;
}

static void *reserve(herd_gpu *gpu, size_t wanted, bool counters) {
    size_t size = SMALLEST_WORKSPACE;
    while (size < wanted)
        size *= 2;
    HERD_EACH (workspace, gpu->workspaces)
        if (workspace->size == size && workspace->counters == counters && is_free(gpu, workspace)) {
            workspace->user = gpu->serial;
            return workspace->memory;
        }
    if (gpu->order && gpu->slab && !has_room_to_record(gpu, size)) {
        gpu->lacks_workspace = true;
        return gpu->slab; /* Any address will do, to finish the recording. */
    }
    void *memory = take_from_slab(gpu, size);
    if (memory)
        *HERD_PUSH(gpu->cx, gpu->workspaces) = (herd_workspace){
            .memory = memory, .size = size, .counters = counters, .user = gpu->serial};
    return memory;
}

void *herd_cuda_workspace(herd_gpu *gpu, size_t size) {
    return reserve(gpu, size, false);
}

unsigned *herd_cuda_counters(herd_gpu *gpu, int count) {
    return reserve(gpu, count * sizeof(unsigned), true);
}
