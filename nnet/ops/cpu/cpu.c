/* The CPU as a herd_dev: its memory, and the dispatch of ops. */
#include "ops/cpu/cpu.h"

#include <stdlib.h>
#include <unistd.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/huge_pages.h"
#include "base/log.h"

enum { CACHE_LINE = 64 };

typedef struct {
    herd_dev dev;
    const herd_blas *blas;
} cpu_device;

static void *alloc(herd_dev *dev, size_t size, bool host) {
    void *memory = NULL;
    size_t alignment = size >= HERD_HUGE_PAGE ? HERD_HUGE_PAGE : CACHE_LINE;
    if (posix_memalign(&memory, alignment, size ? size : 1)) {
        herd_fail(dev->cx, "not enough memory: %zu MB more are needed, beyond %zu MB in use",
                  size >> 20, dev->bytes >> 20);
        return NULL;
    }
    herd_advise_huge_pages(memory, size); /* Matrix products stride across many pages. */
    dev->bytes += host ? 0 : size;
    return memset(memory, 0, size);
}

static void release(herd_dev *dev, void *memory, size_t size, bool host) {
    dev->bytes -= host ? 0 : size;
    free(memory);
}

static size_t room(herd_dev *dev) {
    size_t all = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    return all - HERD_MIN(all, dev->bytes);
}

static void copy(herd_dev *dev, void *to, const void *from, size_t size) {
    if (size && !herd_error(dev->cx))
        memcpy(to, from, size);
}

static void dispatch(const herd_cpu *cpu, const herd_op *op) {
    switch (op->id) {
#define OP(name, operands) \
    case HERD_OP_##name: \
        herd_cpu_##name(cpu, op->args); \
        break;
#include "ops/ops.def"
#undef OP
    case HERD_OP_COUNT:
        break;
    }
}

/* Derivatives that fade into denormal numbers would slow x86 down a hundredfold. */
static void without_denormals(const herd_cpu *cpu, const herd_op *op) {
#ifdef __x86_64__
    enum { FLUSH_RESULTS = 0x8000, FLUSH_OPERANDS = 0x40 };
    unsigned modes = _mm_getcsr();
    _mm_setcsr(modes | FLUSH_RESULTS | FLUSH_OPERANDS);
    dispatch(cpu, op);
    _mm_setcsr(modes);
#else
    dispatch(cpu, op);
#endif
}

static void run(herd_dev *dev, const herd_op *op) {
    if (herd_error(dev->cx))
        return;
    herd_cpu cpu = {herd_ctx_new(dev->cx), ((cpu_device *)dev)->blas};
    without_denormals(&cpu, op);
    herd_ctx_free(cpu.cx);
}

static double time_op(herd_dev *dev, const herd_op *op) {
    double start = herd_now();
    run(dev, op);
    return herd_now() - start;
}

static void transfer(herd_dev *dev, int slot, void *to, const void *from, size_t size) {
    (void)slot;
    copy(dev, to, from, size);
}

static void wait_for(herd_dev *dev, int slot) {
    (void)dev;
    (void)slot;
}

herd_dev *herd_cpu_open(herd_ctx *cx) {
    cpu_device *cpu = HERD_NEW(cx, cpu_device, 1);
    cpu->blas = herd_blas_load(cx);
    cpu->dev = (herd_dev){.cx = cx,
                          .name = "CPU",
                          .card = HERD_NO_CARD,
                          .precision = HERD_PRECISION_FP32,
                          .training_precision = HERD_PRECISION_FP32,
                          .alloc = alloc,
                          .release = release,
                          .room = room,
                          .copy = copy,
                          .run = run,
                          .time = time_op,
                          .send = transfer,
                          .receive = transfer,
                          .wait = wait_for};
    return herd_error(cx) ? NULL : &cpu->dev;
}
