/* A device runs ops in its own memory: on the CPU, or on one stream of one card.
 *
 * Open it, and allocate. Then a step is send, run for each op (or replay of what record made),
 * receive and, up to HERD_SLOTS steps later, wait. A device serves one thread at a time; another
 * thread takes a sibling. */
#ifndef HERD_OPS_DEVICE_H
#define HERD_OPS_DEVICE_H

#include "base/ctx.h"
#include "ops/order.h"

typedef enum {
    HERD_PRECISION_DEFAULT, /* FP16 where the device has it, else FP32. */
    HERD_PRECISION_FP32,
    HERD_PRECISION_TF32,
    HERD_PRECISION_BF16,
    HERD_PRECISION_FP16,
} herd_precision;

static inline const char *herd_precision_name(herd_precision precision) {
    const char *const names[] = {"", "FP32", "TF32", "BF16", "FP16"};
    return names[precision];
}

/* How many steps may be under way at once. */
enum { HERD_SLOTS = 4 };

/* A card is CUDA's number for one of the visible GPUs, or one of these. */
enum { HERD_ANY_CARD = -1, HERD_NO_CARD = -2 };

typedef struct herd_dev herd_dev;

/* Work is queued in order, and may still be running when a call returns. Failures go to cx. */
struct herd_dev {
    herd_ctx *cx;
    const char *name;
    int card; /* HERD_NO_CARD on the CPU. */
    /* What ops compute in now. Only training can recover from an overflow, so a device that is
     * opened for FP16 starts in TF32 or FP32, and a trainer switches it for as long as it lives. */
    herd_precision precision, training_precision;
    bool concurrent; /* Independent ops of a recorded step run side by side. */
    /* In 16 bits, the ops of ops/defs/spliced.h are quicker than copies and plain products. */
    bool splices_products;
    size_t bytes;      /* Allocated so far. */
    size_t limit;      /* Unless 0, steps are planned so that `bytes` stays within this. */
    size_t reserve;    /* What its libraries, workspaces and graphs take once steps have run. */
    void *stream;      /* A GPU's CUDA stream, for libraries that queue work on it. */
    size_t kernels;    /* In the graph that was recorded last. */
    char warning[200]; /* Left by an op that took a slow way, for the executor to log. */

    /* Zeroed device memory, or with `host` the kind of host memory that send and receive need. */
    void *(*alloc)(herd_dev *dev, size_t size, bool host);
    void (*release)(herd_dev *dev, void *memory, size_t size, bool host);
    size_t (*room)(herd_dev *dev);
    /* In either direction, after all queued work. Complete on return. */
    void (*copy)(herd_dev *dev, void *to, const void *from, size_t size);

    /* Optional: whether it has the ops of ops/defs/lstm_layer.h for this C and P. A device without
     * this function has them for all. */
    bool (*fits_lstm_layer)(const herd_dev *dev, int cells, int width);
    void (*run)(herd_dev *dev, const herd_op *op);
    /* Runs the op, waits for it, and returns the seconds that it took. */
    double (*time)(herd_dev *dev, const herd_op *op);
    /* Optional, all four: `record` makes the ops into a graph that replays them with one call. */
    void *(*record)(herd_dev *dev, const herd_order *order);
    void (*replay)(herd_dev *dev, void *graph);
    void (*forget)(herd_dev *dev, void *graph);
    /* Runs the ops without a graph, and quicker than one by one. */
    void (*run_all)(herd_dev *dev, const herd_order *order);

    /* A step's input and results. The host leaves both buffers alone until wait(slot) returns. */
    void (*send)(herd_dev *dev, int slot, void *to, const void *from, size_t size);
    void (*receive)(herd_dev *dev, int slot, void *to, const void *from, size_t size);
    void (*wait)(herd_dev *dev, int slot);
};

/* A device lives as long as cx. These three return NULL on failure. */
herd_dev *herd_cpu_open(herd_ctx *cx);
/* Loads the CUDA side and takes the card. HERD_ANY_CARD is the one with the most free memory. */
herd_dev *herd_gpu_open(herd_ctx *cx, int card, herd_precision precision);
/* Another stream on dev's card, with dev's precision. Each can use the other's memory. Any thread
 * may call this. */
herd_dev *herd_dev_sibling(herd_ctx *cx, const herd_dev *dev);

/* In the failure of herd_gpu_open when the cards are full or taken, so that waiting may help. */
#define HERD_GPU_BUSY "no GPU is free"

/* Whether the CUDA side was built. It may still find no card. */
bool herd_cuda_built(void);

/* The type of activations. */
static inline herd_type herd_dev_type(const herd_dev *dev) {
    return dev->precision == HERD_PRECISION_BF16   ? HERD_BF16
           : dev->precision == HERD_PRECISION_FP16 ? HERD_F16
                                                   : HERD_F32;
}

/* The bytes that may still be allocated, within any limit. */
size_t herd_dev_room(herd_dev *dev);

/* Zeroed device memory that lives as long as cx, which must not outlive the device. */
void *herd_dev_alloc(herd_ctx *cx, herd_dev *dev, size_t size);

#endif
