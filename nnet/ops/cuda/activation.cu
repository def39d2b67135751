/* CUDA ops: element-wise nonlinearities, their self-repair, and dropout. */
#include "ops/cuda/launch.cuh"

void herd_cuda_activate(herd_gpu *gpu, const herd_activate_op *args) {
    herd_each_quad(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r, int c) {
        herd_quad x = herd_load(op.x, r, c);
        herd_store(op.y, r, c, HERD_QUAD(i, herd_activate(op.f, x[i])));
    });
}

void herd_cuda_activate_back(herd_gpu *gpu, const herd_activate_back_op *args) {
    herd_each_quad(gpu, args->dx.rows, args->dx.cols, [op = *args] __device__(int r, int c) {
        herd_quad repair_sign = op.repair_sign.v ? herd_load(op.repair_sign, 0, c) : herd_quad{};
        herd_quad y = herd_load(op.y, r, c), dy = herd_load(op.dy, r, c);
        herd_store(
            op.dx, r, c,
            HERD_QUAD(i, dy[i] * herd_slope(op.f, y[i]) +
                             op.repair * repair_sign[i] * herd_repair_direction(op.f, y[i])));
    });
}

void herd_cuda_self_repair_mask_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    using args = herd_self_repair_mask_op;
    unsigned cols =
        herd_largest_of<args>(ops, count, [](const args &op) { return op.repair_sign.cols; });
    herd_launch(gpu, dim3(herd_blocks(cols, HERD_BLOCK), count), HERD_BLOCK,
                [batch = herd_args_of<args, HERD_SMALL_BATCH>(ops, count)] __device__() {
                    const args &op = batch.v[blockIdx.y];
                    int c = blockIdx.x * HERD_BLOCK + threadIdx.x;
                    for (int r = 0; c < op.repair_sign.cols && r < op.repair_sign.rows; r++)
                        herd_self_repair_unit(&op, r, c);
                });
}

void herd_cuda_self_repair_mask(herd_gpu *gpu, const herd_self_repair_mask_op *op) {
    herd_cuda_alone(gpu, herd_cuda_self_repair_mask_batch, op);
}

void herd_cuda_dropout(herd_gpu *gpu, const herd_dropout_op *args) {
    herd_each_quad(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r, int c) {
        uint32_t key = herd_step_key(op.rng_key);
        float proportion = *herd_floats(op.proportion, 0);
        herd_quad draws =
            HERD_QUAD(i, herd_uniform(key, op.first_row + r, op.whole_rows ? 0 : c + i));
        herd_store(op.y, r, c,
                   herd_load(op.x, r, c) * HERD_QUAD(i, draws[i] < proportion ? 0.0F : 1.0F));
    });
}

void herd_cuda_draw_mask_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    using args = herd_draw_mask_op;
    unsigned size =
        herd_largest_of<args>(ops, count, [](const args &op) { return op.y.rows * op.y.cols; });
    herd_launch(gpu, dim3(herd_blocks(size, HERD_BLOCK), count), HERD_BLOCK,
                [batch = herd_args_of<args, HERD_SMALL_BATCH>(ops, count)] __device__() {
                    const args &op = batch.v[blockIdx.y];
                    int i = blockIdx.x * HERD_BLOCK + threadIdx.x;
                    if (i >= op.y.rows * op.y.cols)
                        return;
                    int r = i / op.y.cols, c = i % op.y.cols;
                    herd_store_one(op.y, r, c, herd_mask_at(&op, herd_step_key(op.rng_key), r, c));
                });
}

void herd_cuda_draw_mask(herd_gpu *gpu, const herd_draw_mask_op *op) {
    herd_cuda_alone(gpu, herd_cuda_draw_mask_batch, op);
}
