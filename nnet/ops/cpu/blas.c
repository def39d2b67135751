#include "ops/cpu/blas.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "os/thread_pool.h"

/* OpenBLAS maps a buffer of 128 MB for each thread that is inside it, and if the system refuses it
 * tries again for ever. Under a limit on memory the buffers are therefore made beforehand. */
enum { BUFFER_MB = 129, LIBRARY_MB = 64, MOST_BUFFERS = 3 };

static void *(*allocate_buffer)(int);
static void (*free_buffer)(void *);
static herd_blas functions;
static char problem[512];

static void *find(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function)
        snprintf(problem, sizeof problem, "%s", dlerror());
    return function;
}

static bool memory_is_limited(void) {
    struct rlimit space, data;
    return getrlimit(RLIMIT_AS, &space) == 0 && getrlimit(RLIMIT_DATA, &data) == 0 &&
           (space.rlim_cur != RLIM_INFINITY || data.rlim_cur != RLIM_INFINITY);
}

static bool has_room(size_t megabytes) {
    void *room =
        mmap(NULL, megabytes << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return room != MAP_FAILED && munmap(room, megabytes << 20) == 0;
}

/* The threads that OpenBLAS starts itself make their buffers at once. */
static bool has_room_to_load(void) {
    const char *asked = getenv("OPENBLAS_NUM_THREADS");
    asked = asked ? asked : getenv("OMP_NUM_THREADS");
    long threads = asked ? strtol(asked, NULL, 10) : 1;
    if (threads < 1 || threads > herd_cpu_count())
        threads = herd_cpu_count();
    return threads == 1 || has_room(LIBRARY_MB + threads * (BUFFER_MB + 8));
}

/* Makes OpenBLAS's pool one buffer larger, by taking buffers until a new one comes. */
static bool add_buffer(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *known[MOST_BUFFERS];
    static int count;
    void *taken[MOST_BUFFERS];
    int held = 0;
    pthread_mutex_lock(&lock);
    bool done = count == MOST_BUFFERS;
    while (!done && has_room(BUFFER_MB)) {
        void *buffer = taken[held++] = allocate_buffer(0);
        done = true;
        for (int i = 0; i < count; i++)
            done &= buffer != known[i];
        if (done)
            known[count++] = buffer;
    }
    while (held)
        free_buffer(taken[--held]);
    pthread_mutex_unlock(&lock);
    return done;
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
    if (memory_is_limited() && !has_room_to_load()) {
        snprintf(problem, sizeof problem,
                 "the limit on memory (ulimit -v) is too low for the threads that "
                 "OPENBLAS_NUM_THREADS or OMP_NUM_THREADS asks for");
        return;
    }
    void *library = open_library();
    if (!library) {
        snprintf(problem, sizeof problem, "%s", dlerror());
        return;
    }
#define X(name) functions.name = (__typeof__(name) *)find(library, #name);
    HERD_BLAS_FUNCTIONS(X)
#undef X
    allocate_buffer = (void *(*)(int))dlsym(library, "blas_memory_alloc");
    free_buffer = (void (*)(void *))dlsym(library, "blas_memory_free");
}

const herd_blas *herd_blas_load(herd_ctx *cx) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (*problem) {
        herd_fail(cx, "cannot load OpenBLAS (Debian's libopenblas0): %s", problem);
        return NULL;
    }
    static _Thread_local bool has_buffer;
    has_buffer =
        has_buffer || !allocate_buffer || !free_buffer || !memory_is_limited() || add_buffer();
    if (!has_buffer)
        herd_fail(cx,
                  "not enough memory: OpenBLAS needs %d MB more of address space; raise "
                  "`ulimit -v`, or the queue's h_vmem",
                  BUFFER_MB);
    return has_buffer ? &functions : NULL;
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
