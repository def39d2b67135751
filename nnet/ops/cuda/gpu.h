/* The CUDA side's state, shared by its C files and its kernels' launches. herd_cuda_open takes the
 * card, makes the streams and initialises cuBLASLt, in that order. */
#ifndef HERD_OPS_CUDA_GPU_H
#define HERD_OPS_CUDA_GPU_H

#include <cuda_runtime_api.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "ops/device.h"

/* The compute capabilities of the first cards with FP16 tensor cores, and with TF32 and BF16. */
enum { HERD_VOLTA = 70, HERD_TURING = 75, HERD_AMPERE = 80 };

/* Scratch memory that serves one op at a time. */
typedef struct {
    void *memory;
    size_t size;
    bool counters;
    int64_t user; /* The serial number of the last op that had it. */
} herd_workspace;

typedef struct {
    void *staging;
    size_t size;
    cudaEvent_t arrived, done;
} herd_gpu_slot;

typedef struct {
    void *to;
    const void *from;
    size_t size;
} herd_gpu_move;

typedef struct herd_products herd_products;

typedef struct {
    herd_dev dev;
    herd_ctx *cx; /* Owns the host memory below. */
    int processors;
    /* Both are 86 for 8.6. cuBLASLt has code for every card, so its features follow the card's
     * capability. Herd's kernels may have been compiled for an older card, so their features must
     * follow kernel_arch, which is a tenth of their __CUDA_ARCH__. */
    int capability, kernel_arch;
    cudaStream_t stream; /* Every op goes here. */
    cudaStream_t side;   /* For transfers that overlap ops. */
    herd_gpu_slot slots[HERD_SLOTS];
    cudaEvent_t started, stopped;
    herd_products *products;

    int64_t serial;          /* Of the op being launched. */
    const herd_order *order; /* While a step is recorded, with the serial of its first op. */
    int64_t first_serial;
    bool lacks_workspace; /* The card had no room for one, so the recording must not run. */
    HERD_LIST(herd_workspace) workspaces;
    HERD_LIST(void *) slabs;
    char *slab; /* The newest, with its free bytes. */
    size_t slab_free;
    /* The last step's results, if they wait to go with the next step's input, in one kernel. */
    herd_gpu_move outbox;
    int outbox_slot;
} herd_gpu;

/* Each launches one op on gpu->stream, and must be fit for capture: it waits for nothing. */
#define OP(name, operands) void herd_cuda_##name(herd_gpu *gpu, const herd_##name##_op *op);
#include "ops/ops.def"
#undef OP

/* A batch is some ops of one kind that do not depend on each other. This many have arguments that
 * fit in the 4 KB of a kernel's parameters, for kinds with short and with long ones. */
enum { HERD_LARGEST_BATCH = 30, HERD_SMALL_BATCH = 16 };
typedef void herd_batch_launcher(herd_gpu *gpu, const herd_op *ops, int count);
herd_batch_launcher herd_cuda_exact_gemm_batch, herd_cuda_ng_shrink_batch, herd_cuda_ng_solve_batch,
    herd_cuda_ng_reorthogonalize_batch, herd_cuda_orthonormal_batch, herd_cuda_l2_and_norm_batch,
    herd_cuda_value_stats_batch, herd_cuda_square_stats_batch, herd_cuda_self_repair_mask_batch,
    herd_cuda_draw_mask_batch;
/* For kinds of which only some ops can be in a batch. */
typedef bool herd_batch_test(const herd_gpu *gpu, const void *args);
herd_batch_test herd_cuda_ng_shrink_is_small, herd_cuda_value_stats_is_small,
    herd_cuda_square_stats_is_small;
/* The same ops and edges, in an order that makes neighbours of the small ops of each kind. */
herd_order herd_cuda_regroup(herd_ctx *cx, const herd_gpu *gpu, const herd_order *order);
/* How many ops from `first` on make a batch: at least 1. */
int herd_cuda_batch_length(const herd_gpu *gpu, const herd_order *order, int first);
void herd_cuda_run_batch(herd_gpu *gpu, const herd_op *ops, int count);
void herd_cuda_run_in_batches(herd_dev *dev, const herd_order *order);
/* Launches one op as a batch. */
void herd_cuda_alone(herd_gpu *gpu, herd_batch_launcher *launcher, const void *args);

__attribute__((visibility("default"))) herd_dev *herd_cuda_open(herd_ctx *cx, int card,
                                                                herd_precision precision);

/* Fails the device's context unless the status is success. True while nothing has failed. */
bool herd_cuda_check(herd_gpu *gpu, cudaError_t status, const char *doing);
/* Makes the card current in this thread. False after a failure. */
bool herd_cuda_enter(herd_gpu *gpu);
/* Starts CUDA on the card, which may be HERD_ANY_CARD, and sets what gpu knows of it. */
void herd_cuda_take_card(herd_gpu *gpu, int card);
/* Asks which architecture the kernels that the current card will run were compiled for. */
cudaError_t herd_cuda_kernel_arch(int *arch);

/* Memory that only the op being launched uses. A workspace holds anything at first; counters are
 * zero, and the op must leave them so. NULL on failure, after which nothing is launched. */
void *herd_cuda_workspace(herd_gpu *gpu, size_t size);
unsigned *herd_cuda_counters(herd_gpu *gpu, int count);

/* A call that waits for the whole card, as cublasLtDestroy does, ruins a recording that another
 * thread has under way. Both are made with this held. */
extern pthread_mutex_t herd_cuda_recording;
void *herd_cuda_record(herd_dev *dev, const herd_order *order);
void herd_cuda_replay(herd_dev *dev, void *graph);
void herd_cuda_forget(herd_dev *dev, void *graph);

void herd_cuda_open_products(herd_gpu *gpu);
void herd_cuda_close_products(herd_gpu *gpu);
/* A slow product for any types and alignment. */
void herd_cuda_plain_gemm(herd_gpu *gpu, const herd_gemm_op *op);
/* Sets cuBLAS's alpha on the device, from the op's scale, its factor and its loss scales. */
void herd_cuda_gemm_alpha(herd_gpu *gpu, const herd_gemm_op *op, float *alpha);
/* Finishes a product from its parts, which are aligned FP32 matrices, one below another. They are
 * products of the stored values, whatever their loss scales. */
void herd_cuda_sum_parts(herd_gpu *gpu, const herd_gemm_op *op, herd_view first, int parts);

bool herd_cuda_fits_lstm_layer(const herd_dev *dev, int cells, int width);

/* Makes two copies that share no memory, by a kernel, which unlike a copy engine follows other
 * kernels without a pause. Any end may be host memory from the device's alloc. */
void herd_cuda_move(herd_gpu *gpu, herd_gpu_move first, herd_gpu_move second);
/* Keeps the stream busy for a moment, so that what is queued next runs without gaps. */
void herd_cuda_spin(herd_gpu *gpu);

#ifdef __cplusplus
}
#endif

#endif
