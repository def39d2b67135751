#include "ops/cpu/blas.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

static herd_blas functions;
static char problem[512];

static void *find(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function)
        snprintf(problem, sizeof problem, "%s", dlerror());
    return function;
}

/* As it loads, OpenBLAS starts a thread for each processor that the calling thread may use. */
static void *open_library(void) {
    cpu_set_t allowed, one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    bool narrowed = !getenv("OPENBLAS_NUM_THREADS") && !getenv("OMP_NUM_THREADS") &&
                    sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
                    sched_setaffinity(0, sizeof one, &one) == 0;
    void *library = dlopen("libopenblas.so.0", RTLD_NOW);
    if (narrowed)
        sched_setaffinity(0, sizeof allowed, &allowed);
    return library;
}

static void load(void) {
    void *library = open_library();
    if (!library) {
        snprintf(problem, sizeof problem, "%s", dlerror());
        return;
    }
#define X(name) functions.name = (__typeof__(name) *)find(library, #name);
    HERD_BLAS_FUNCTIONS(X)
#undef X
}

const herd_blas *herd_blas_load(herd_ctx *cx) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!*problem)
        return &functions;
    herd_fail(cx, "cannot load OpenBLAS (Debian's libopenblas0): %s", problem);
    return NULL;
}

double *herd_eigen(herd_ctx *cx, const herd_blas *blas, double *z, int n) {
    int reals = 1 + 6 * n + 2 * n * n, integers = 3 + 5 * n, problem = 0;
    double *values = HERD_NEW(cx, double, n);
    for (int i = 0; i < n * n; i++)
        problem |= !isfinite(z[i]);
    if (!problem)
        blas->dsyevd_("V", "U", &n, z, &n, values, HERD_NEW(cx, double, reals), &reals,
                      HERD_NEW(cx, int, integers), &integers, &problem, 1, 1);
    for (ptrdiff_t i = 0; problem && i < n; i++)
        values[i] = z[i * n] = NAN;
    return values;
}
