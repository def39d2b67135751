/* CUDA ops: the end of a step in FP16. */
#include "ops/cuda/launch.cuh"

void herd_cuda_copy_stats(herd_gpu *gpu, const herd_copy_stats_op *args) {
    herd_each(gpu, (size_t)args->to.rows * args->to.cols, [op = *args] __device__(int i) {
        herd_copy_stat(&op, i / op.to.cols, i % op.to.cols);
    });
}

void herd_cuda_adjust_loss_scale(herd_gpu *gpu, const herd_adjust_loss_scale_op *args) {
    herd_launch(gpu, 1, 1, [op = *args] __device__() { herd_next_loss_scale(&op); });
}
