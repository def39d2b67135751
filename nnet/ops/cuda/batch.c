/* Launches neighbouring ops of one kind together. Some ops are so small that one fills a hundredth
 * of the card, and a step has one for each component. */
#include <nvtx3/nvToolsExt.h>

#include "ops/cuda/gpu.h"

static herd_batch_launcher *const launchers[HERD_OP_COUNT] = {
    [HERD_OP_exact_gemm] = herd_cuda_exact_gemm_batch,
    [HERD_OP_ng_solve] = herd_cuda_ng_solve_batch,
    [HERD_OP_ng_reorthogonalize] = herd_cuda_ng_reorthogonalize_batch,
    [HERD_OP_orthonormal] = herd_cuda_orthonormal_batch,
};

int herd_cuda_batch_length(const herd_order *order, int first) {
    herd_op_id id = order->ops[first].id;
    int count = 1;
    for (; launchers[id] && count < HERD_LARGEST_BATCH && first + count < order->count; count++) {
        if (order->ops[first + count].id != id)
            break;
        for (int member = first; member < first + count; member++)
            if (herd_precedes(order, member, first + count))
                return count;
    }
    return count;
}

void herd_cuda_run_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    if (count == 1) {
        gpu->dev.run(&gpu->dev, ops);
        return;
    }
    gpu->serial++;
    nvtxRangePushA("several components");
    launchers[ops->id](gpu, ops, count);
    nvtxRangePop();
    herd_cuda_check(gpu, cudaGetLastError(), "launching a batch of ops");
    gpu->serial += count - 1;
}

void herd_cuda_alone(herd_gpu *gpu, herd_batch_launcher *launcher, const void *args) {
    launcher(gpu, &(herd_op){.args = (void *)args}, 1);
}
