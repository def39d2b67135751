/* Stands in for the CUDA side's device. Herd's own card.c chooses the card. The ops are the CPU's,
 * so results are real and a new kernel needs nothing here; the card's memory, pace and faults are
 * pretended around them. */
#include <unistd.h>

#include "base/log.h"
#include "ops/cuda/gpu.h"
#include "tests/stand-ins/pc.h"
#include "tests/support/half_device.h"

typedef struct {
    herd_dev dev;
    herd_dev *cpu;
    int card;
    bool stepping;  /* A step has been sent, and its results not yet asked for. */
    bool skipping;  /* The ops of the present step are left out. */
    double idle_at; /* When the steps queued so far will have taken their time. */
    double done_at[HERD_SLOTS];
} pretend_dev;

bool herd_cuda_check(herd_gpu *gpu, cudaError_t status, const char *doing) {
    if (status != cudaSuccess)
        herd_fail(gpu->dev.cx, "GPU: %s: %s", doing, cudaGetErrorString(status));
    return !herd_error(gpu->dev.cx);
}

static void wait_until(pretend_dev *p, double when) {
    double left = when - herd_now();
    if (left > 0)
        usleep((useconds_t)(1e6 * left));
    while (pretend_setting(p->card, "hang", 0))
        usleep(50000);
    if (pretend_setting(p->card, "fault", 0))
        herd_fail(p->dev.cx, "GPU: running a step: unspecified launch failure");
}

static size_t room(herd_dev *dev) {
    return pretend_free_memory(((pretend_dev *)dev)->card);
}

/* The CPU's device, with its failures going where the stand-in's do. */
static herd_dev *cpu_of(herd_dev *dev) {
    herd_dev *cpu = ((pretend_dev *)dev)->cpu;
    cpu->cx = dev->cx;
    return cpu;
}

static void *alloc(herd_dev *dev, size_t size, bool host) {
    if (!host && !pretend_take_memory(((pretend_dev *)dev)->card, size)) {
        herd_fail(dev->cx,
                  "not enough GPU memory: %zu MB more are needed, but the %s has %zu MB free",
                  (size >> 20) + 1, dev->name, room(dev) >> 20);
        return NULL;
    }
    dev->bytes += host ? 0 : size;
    return cpu_of(dev)->alloc(cpu_of(dev), size, host);
}

static void release(herd_dev *dev, void *memory, size_t size, bool host) {
    if (!host)
        pretend_return_memory(((pretend_dev *)dev)->card, size);
    dev->bytes -= host ? 0 : size;
    cpu_of(dev)->release(cpu_of(dev), memory, size, host);
}

static void copy(herd_dev *dev, void *to, const void *from, size_t size) {
    pretend_dev *p = (pretend_dev *)dev;
    wait_until(p, p->idle_at);
    if (!pretend_bus_transfer(p->card, size))
        p->cpu->copy(cpu_of(dev), to, from, size);
}

static void run(herd_dev *dev, const herd_op *op) {
    pretend_dev *p = (pretend_dev *)dev;
    if (!p->skipping && (p->stepping || !pretend_setting(p->card, "time-only", 0)))
        p->cpu->run(cpu_of(dev), op);
}

static void send_inbox(herd_dev *dev, int slot, void *to, const void *from, size_t size) {
    pretend_dev *p = (pretend_dev *)dev;
    p->idle_at = fmax(p->idle_at, herd_now()) + pretend_setting(p->card, "step-ms", 0) / 1000;
    p->done_at[slot] = p->idle_at;
    p->stepping = true;
    p->skipping = pretend_setting(p->card, "skip-ops", 0);
    if (!p->skipping)
        p->cpu->send(cpu_of(dev), slot, to, from, size);
}

/* A step whose ops were left out gives ones, which the trainer takes for a sound result. */
static void receive_outbox(herd_dev *dev, int slot, void *to, const void *from, size_t size) {
    pretend_dev *p = (pretend_dev *)dev;
    for (size_t i = 0; p->skipping && i < size / sizeof(float); i++)
        ((float *)to)[i] = 1;
    if (!p->skipping)
        p->cpu->receive(cpu_of(dev), slot, to, from, size);
    p->stepping = p->skipping = false;
}

static void wait_for(herd_dev *dev, int slot) {
    pretend_dev *p = (pretend_dev *)dev;
    wait_until(p, p->done_at[slot]);
}

static double time_op(herd_dev *dev, const herd_op *op) {
    return cpu_of(dev)->time(cpu_of(dev), op);
}

herd_dev *herd_cuda_open(herd_ctx *cx, int card, herd_precision precision) {
    herd_gpu gpu = {.dev.cx = cx, .cx = cx};
    herd_cuda_take_card(&gpu, card);
    pretend_dev *p = HERD_NEW(cx, pretend_dev, 1);
    if (herd_error(cx))
        return NULL;
    p->card = pretend_card(gpu.dev.card);
    bool half = pretend_setting(p->card, "fp16", 0) &&
                (precision == HERD_PRECISION_DEFAULT || precision == HERD_PRECISION_FP16);
    if (!(p->cpu = half ? herd_half_device_open(cx) : herd_cpu_open(cx)))
        return NULL;
    p->dev = *p->cpu;
    p->dev.name = gpu.dev.name;
    p->dev.card = gpu.dev.card;
    p->dev.stream = p;
    p->dev.alloc = alloc;
    p->dev.release = release;
    p->dev.room = room;
    p->dev.copy = copy;
    p->dev.run = run;
    p->dev.time = time_op;
    p->dev.send = send_inbox;
    p->dev.receive = receive_outbox;
    p->dev.wait = wait_for;
    return &p->dev;
}
