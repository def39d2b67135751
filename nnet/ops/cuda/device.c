/* A GPU as a herd_dev: its memory, streams and transfers, and the dispatch of ops. */
#include <nvtx3/nvToolsExt.h>

#include "ops/cuda/cublas.h"
#include "ops/cuda/gpu.h"

enum { RESERVE = 384 << 20 };

pthread_mutex_t herd_cuda_recording = PTHREAD_MUTEX_INITIALIZER;

bool herd_cuda_check(herd_gpu *gpu, cudaError_t status, const char *doing) {
    if (status != cudaSuccess)
        herd_fail(gpu->dev.cx, "GPU: %s: %s", doing, cudaGetErrorString(status));
    return !herd_error(gpu->dev.cx);
}

bool herd_cuda_enter(herd_gpu *gpu) {
    return herd_cuda_check(gpu, cudaSetDevice(gpu->dev.card), "choosing the card");
}

/* Fetches any results that are waiting, and makes another copy in the same kernel. */
static void fetch_outbox(herd_gpu *gpu, herd_gpu_move other) {
    if ((!gpu->outbox.to && !other.size) || !herd_cuda_enter(gpu))
        return;
    herd_cuda_move(gpu, gpu->outbox, other);
    if (gpu->outbox.to)
        cudaEventRecord(gpu->slots[gpu->outbox_slot].done, gpu->stream);
    gpu->outbox = (herd_gpu_move){0};
    herd_cuda_check(gpu, cudaGetLastError(), "moving a minibatch or its results");
}

static size_t room(herd_dev *dev) {
    size_t free = 0, total = 0;
    if (herd_cuda_enter((herd_gpu *)dev))
        cudaMemGetInfo(&free, &total);
    return free;
}

static void explain_shortage(herd_dev *dev, size_t size, bool host) {
    size_t free = 0, total = 0, megabytes = (size >> 20) + 1;
    cudaGetLastError();
    cudaMemGetInfo(&free, &total);
    if (host)
        herd_fail(dev->cx, "not enough memory: cannot lock %zu MB for the GPU's use", megabytes);
    else
        herd_fail(dev->cx,
                  "not enough GPU memory: %zu MB more are needed beyond the %zu MB that this job "
                  "holds, but the %s has %zu MB free of %zu MB; use a smaller minibatch",
                  megabytes, dev->bytes >> 20, dev->name, free >> 20, total >> 20);
}

static void *alloc(herd_dev *dev, size_t size, bool host) {
    herd_gpu *gpu = (herd_gpu *)dev;
    void *memory = NULL;
    if (!herd_cuda_enter(gpu))
        return NULL;
    cudaError_t status = (host ? cudaMallocHost : cudaMalloc)(&memory, size ? size : 1);
    if (status == cudaErrorMemoryAllocation)
        explain_shortage(dev, size, host);
    if (!herd_cuda_check(gpu, status, "allocating memory"))
        return NULL;
    if (host)
        return memset(memory, 0, size);
    dev->bytes += size;
    /* Not on the main stream, which may be recording. */
    herd_cuda_check(gpu, cudaMemsetAsync(memory, 0, size, gpu->side), "clearing memory");
    herd_cuda_check(gpu, cudaStreamSynchronize(gpu->side), "clearing memory");
    return memory;
}

static void release(herd_dev *dev, void *memory, size_t size, bool host) {
    herd_gpu *gpu = (herd_gpu *)dev;
    fetch_outbox(gpu, (herd_gpu_move){0});
    cudaSetDevice(gpu->dev.card);
    cudaStreamSynchronize(gpu->stream);
    (host ? cudaFreeHost : cudaFree)(memory);
    dev->bytes -= host ? 0 : size;
}

static void copy(herd_dev *dev, void *to, const void *from, size_t size) {
    herd_gpu *gpu = (herd_gpu *)dev;
    if (!herd_cuda_enter(gpu))
        return;
    if (size)
        herd_cuda_check(gpu, cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, gpu->stream),
                        "copying");
    herd_cuda_check(gpu, cudaStreamSynchronize(gpu->stream), "waiting for its work");
}

static const char *const op_names[HERD_OP_COUNT] = {
#define OP(name, operands) #name,
#include "ops/ops.def"
#undef OP
};

static void run(herd_dev *dev, const herd_op *op) {
    herd_gpu *gpu = (herd_gpu *)dev;
    if (!herd_cuda_enter(gpu))
        return;
    fetch_outbox(gpu, (herd_gpu_move){0});
    gpu->serial++;
    /* NVIDIA's profilers show these ranges. Without a profiler the calls do nothing. */
    nvtxRangePushA(op->owner && *op->owner ? op->owner : "herd");
    nvtxRangePushA(op_names[op->id]);
    switch (op->id) {
#define OP(name, operands) \
    case HERD_OP_##name: \
        herd_cuda_##name(gpu, op->args); \
        herd_cuda_check(gpu, cudaGetLastError(), "launching " #name); \
        break;
#include "ops/ops.def"
#undef OP
    case HERD_OP_COUNT:
        break;
    }
    nvtxRangePop();
    nvtxRangePop();
}

static double time_op(herd_dev *dev, const herd_op *op) {
    herd_gpu *gpu = (herd_gpu *)dev;
    float milliseconds = 0;
    if (!herd_cuda_enter(gpu))
        return 0;
    herd_cuda_spin(gpu);
    cudaEventRecord(gpu->started, gpu->stream);
    run(dev, op);
    cudaEventRecord(gpu->stopped, gpu->stream);
    if (herd_cuda_check(gpu, cudaEventSynchronize(gpu->stopped), "timing an op"))
        cudaEventElapsedTime(&milliseconds, gpu->started, gpu->stopped);
    return milliseconds / 1000.0;
}

/* The bytes cross the bus while the step before is still running, and so wait in the slot. */
static void send_inbox(herd_dev *dev, int number, void *to, const void *from, size_t size) {
    herd_gpu *gpu = (herd_gpu *)dev;
    herd_gpu_slot *slot = &gpu->slots[number];
    if (size > slot->size) {
        if (slot->staging)
            release(dev, slot->staging, slot->size, false);
        slot->size = size + size / 4;
        slot->staging = alloc(dev, slot->size, false);
    }
    const char *outbox = gpu->outbox.from;
    if (!size || (outbox < (char *)to + size && (char *)to < outbox + gpu->outbox.size))
        fetch_outbox(gpu, (herd_gpu_move){0});
    if (!size || !herd_cuda_enter(gpu))
        return;
    cudaMemcpyAsync(slot->staging, from, size, cudaMemcpyHostToDevice, gpu->side);
    cudaEventRecord(slot->arrived, gpu->side);
    cudaStreamWaitEvent(gpu->stream, slot->arrived, 0);
    fetch_outbox(gpu, (herd_gpu_move){to, slot->staging, size});
}

/* Each launch between two graphs idles the card for some microseconds, so the results wait for the
 * next step's input, unless something needs them or their memory sooner. */
static void receive_outbox(herd_dev *dev, int number, void *to, const void *from, size_t size) {
    herd_gpu *gpu = (herd_gpu *)dev;
    gpu->outbox = (herd_gpu_move){to, from, size};
    gpu->outbox_slot = number;
}

static void wait_for(herd_dev *dev, int number) {
    herd_gpu *gpu = (herd_gpu *)dev;
    if (number == gpu->outbox_slot)
        fetch_outbox(gpu, (herd_gpu_move){0});
    herd_cuda_check(gpu, cudaEventSynchronize(gpu->slots[number].done), "running a step");
}

static void close_gpu(void *arg) {
    herd_gpu *gpu = arg;
    cudaSetDevice(gpu->dev.card);
    cudaStreamSynchronize(gpu->stream);
    pthread_mutex_lock(&herd_cuda_recording);
    herd_cuda_close_products(gpu);
    pthread_mutex_unlock(&herd_cuda_recording);
    HERD_EACH (slab, gpu->slabs)
        cudaFree(*slab);
    for (herd_gpu_slot *slot = gpu->slots; slot < gpu->slots + HERD_SLOTS; slot++) {
        cudaFree(slot->staging);
        cudaEventDestroy(slot->arrived);
        cudaEventDestroy(slot->done);
    }
    cudaEventDestroy(gpu->started);
    cudaEventDestroy(gpu->stopped);
    cudaStreamDestroy(gpu->stream);
    cudaStreamDestroy(gpu->side);
}

static void make_streams(herd_gpu *gpu) {
    cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&gpu->side, cudaStreamNonBlocking);
    gpu->dev.stream = gpu->stream;
    cudaEventCreate(&gpu->started);
    cudaEventCreate(&gpu->stopped);
    for (herd_gpu_slot *slot = gpu->slots; slot < gpu->slots + HERD_SLOTS; slot++) {
        cudaEventCreateWithFlags(&slot->arrived, cudaEventDisableTiming);
        /* The host is steps ahead, so it can sleep and leave its core to the input. */
        cudaEventCreateWithFlags(&slot->done, cudaEventDisableTiming | cudaEventBlockingSync);
    }
    if (herd_cuda_check(gpu, cudaGetLastError(), "making streams"))
        herd_defer(gpu->cx, close_gpu, gpu);
}

static void choose_precision(herd_gpu *gpu, herd_precision wanted) {
    bool ampere = gpu->capability >= HERD_AMPERE;
    herd_precision wide = ampere ? HERD_PRECISION_TF32 : HERD_PRECISION_FP32;
    if (wanted == HERD_PRECISION_DEFAULT)
        wanted = gpu->capability >= HERD_VOLTA ? HERD_PRECISION_FP16 : wide;
    gpu->dev.training_precision = wanted;
    gpu->dev.precision = wanted == HERD_PRECISION_FP16 ? wide : wanted;
    int needed = wanted == HERD_PRECISION_FP32   ? 0
                 : wanted == HERD_PRECISION_FP16 ? HERD_VOLTA
                                                 : HERD_AMPERE;
    if (gpu->capability < needed)
        herd_fail(gpu->dev.cx,
                  "the %s has no tensor cores for %s: they need compute capability %d.0, and it "
                  "has %d.%d. Without --precision, each card uses the best that it has",
                  gpu->dev.name, herd_precision_name(wanted), needed / 10, gpu->capability / 10,
                  gpu->capability % 10);
}

herd_dev *herd_cuda_open(herd_ctx *cx, int card, herd_precision precision) {
    herd_gpu *gpu = HERD_NEW(cx, herd_gpu, 1);
    gpu->cx = cx;
    gpu->dev = (herd_dev){.cx = cx,
                          .concurrent = true,
                          .reserve = RESERVE,
                          .fits_lstm_layer = herd_cuda_fits_lstm_layer,
                          .alloc = alloc,
                          .release = release,
                          .room = room,
                          .copy = copy,
                          .run = run,
                          .time = time_op,
                          .record = herd_cuda_record,
                          .replay = herd_cuda_replay,
                          .forget = herd_cuda_forget,
                          .run_all = herd_cuda_run_in_batches,
                          .send = send_inbox,
                          .receive = receive_outbox,
                          .wait = wait_for};
    herd_cublas_load_ahead(cx);
    herd_cuda_take_card(gpu, card);
    if (!herd_error(cx))
        choose_precision(gpu, precision);
    if (!herd_error(cx))
        make_streams(gpu);
    pthread_mutex_lock(&herd_cuda_recording);
    if (!herd_error(cx))
        herd_cuda_open_products(gpu);
    pthread_mutex_unlock(&herd_cuda_recording);
    return herd_error(cx) ? NULL : &gpu->dev;
}
