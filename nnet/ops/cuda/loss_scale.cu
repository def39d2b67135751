/* CUDA ops: the end of a step in FP16. */
#include "ops/cuda/launch.cuh"

/* The grid is no larger than the card, so that a copy which is not due costs next to nothing. */
void herd_cuda_copy_stats(herd_gpu *gpu, const herd_copy_stats_op *args) {
    enum { LOADS = 4, BLOCKS_PER_PROCESSOR = 4 };
    unsigned count = (unsigned)args->to.rows * args->to.cols;
    unsigned blocks = herd_blocks(count, LOADS * HERD_BLOCK);
    blocks = HERD_MIN(blocks, (unsigned)BLOCKS_PER_PROCESSOR * gpu->processors);
    herd_launch(gpu, blocks, HERD_BLOCK, [op = *args, count] __device__() {
        if (!herd_copy_is_due(&op))
            return;
        unsigned cols = op.to.cols, threads = gridDim.x * HERD_BLOCK;
        for (unsigned first = blockIdx.x * HERD_BLOCK + threadIdx.x; first < count;
             first += LOADS * threads) {
            double held[LOADS];
            HERD_UNROLLED (k, LOADS)
                if (unsigned i = first + k * threads; i < count)
                    held[k] = herd_doubles(op.from, i / cols)[i % cols];
            HERD_UNROLLED (k, LOADS)
                if (unsigned i = first + k * threads; i < count)
                    herd_doubles(op.to, i / cols)[i % cols] = held[k];
        }
    });
}

void herd_cuda_adjust_loss_scale(herd_gpu *gpu, const herd_adjust_loss_scale_op *args) {
    herd_launch(gpu, 1, 1, [op = *args] __device__() { herd_next_loss_scale(&op); });
}
