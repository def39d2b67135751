#include "ops/cuda/cublas.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

struct herd_cublas_functions herd_cublasLt;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static char failure[PATH_MAX];

static void load(void) {
    char file[32];
    snprintf(file, sizeof file, "libcublasLt.so.%d", CUBLAS_VER_MAJOR);
    void *library = dlopen(file, RTLD_LAZY);
    bool found = library != NULL;
#define X(name) found = found && (herd_cublasLt.name = dlsym(library, "cublasLt" #name)) != NULL;
    HERD_CUBLAS_FUNCTIONS(X)
#undef X
    if (!found)
        snprintf(failure, sizeof failure, "%s", dlerror());
}

static void *load_once(void *unused) {
    pthread_once(&once, load);
    return unused;
}

static void join(void *thread) {
    pthread_join(*(pthread_t *)thread, NULL);
}

void herd_cublas_load_ahead(herd_ctx *cx) {
    /* The driver loads libraries as it starts, and so would wait for the thread. */
    int cards = 0;
    pthread_t *thread = HERD_NEW(cx, pthread_t, 1);
    if (cudaGetDeviceCount(&cards) == cudaSuccess &&
        pthread_create(thread, NULL, load_once, NULL) == 0)
        herd_defer(cx, join, thread);
}

bool herd_cublas_load(herd_ctx *cx) {
    load_once(NULL);
    if (*failure)
        herd_fail(cx, "cannot load the CUDA side: %s", failure);
    return !herd_error(cx);
}
