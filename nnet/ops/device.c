#include "ops/device.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "ops/card_list.h"

typedef struct {
    herd_dev *dev;
    void *memory;
    size_t size;
} allocation;

static void release(void *arg) {
    allocation *a = arg;
    a->dev->release(a->dev, a->memory, a->size, false);
}

void *herd_dev_alloc(herd_ctx *cx, herd_dev *dev, size_t size) {
    allocation *a = HERD_NEW(cx, allocation, 1);
    *a = (allocation){dev, herd_error(cx) ? NULL : dev->alloc(dev, size, false), size};
    if (a->memory)
        herd_defer(cx, release, a);
    return a->memory;
}

size_t herd_dev_room(herd_dev *dev) {
    size_t room = dev->room(dev);
    return dev->limit ? HERD_MIN(room, dev->limit - HERD_MIN(dev->limit, dev->bytes)) : room;
}

/* lib/libherd-cuda.so, in the nearest folder above the running program that has it. */
static bool find_cuda_side(char path[PATH_MAX]) {
    static const char library[] = "/lib/libherd-cuda.so";
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof library);
    path[HERD_MAX(length, 0)] = '\0';
    for (int up = 0; up < 4; up++) {
        char *slash = strrchr(path, '/');
        if (!slash)
            break;
        memcpy(slash, library, sizeof library);
        if (access(path, R_OK) == 0)
            return true;
        *slash = '\0';
    }
    return false;
}

bool herd_cuda_built(void) {
    char path[PATH_MAX];
    return find_cuda_side(path);
}

herd_dev *herd_gpu_open(herd_ctx *cx, int card, herd_precision precision) {
    char path[PATH_MAX];
    if (!find_cuda_side(path)) {
        herd_fail(cx, "Herd was built without CUDA; run make where nvcc is on PATH");
        return NULL;
    }
    void *library = dlopen(path, RTLD_LAZY);
    __typeof__(herd_gpu_open) *open = library ? dlsym(library, "herd_cuda_open") : NULL;
    if (!open) {
        herd_fail(cx, "cannot load the CUDA side: %s", dlerror());
        return NULL;
    }
    return open(cx, card, precision);
}

herd_card_list herd_gpu_list_cards(herd_ctx *cx) {
    char path[PATH_MAX];
    void *library = find_cuda_side(path) ? dlopen(path, RTLD_LAZY) : NULL;
    __typeof__(herd_gpu_list_cards) *list = library ? dlsym(library, "herd_cuda_list_cards") : NULL;
    return list ? list(cx) : (herd_card_list){0};
}

herd_dev *herd_dev_sibling(herd_ctx *cx, const herd_dev *dev) {
    herd_dev *sibling = dev->card == HERD_NO_CARD
                            ? herd_cpu_open(cx)
                            : herd_gpu_open(cx, dev->card, dev->training_precision);
    if (sibling)
        sibling->limit = dev->limit;
    return sibling;
}
