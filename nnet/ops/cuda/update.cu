/* CUDA ops: l2, max-change, the update and the orthonormal constraint. */
#include "ops/cuda/reduce.cuh"

void herd_cuda_l2_and_norm(herd_gpu *gpu, const herd_l2_and_norm_op *args) {
    herd_sum_all<1>(
        gpu, args->delta.rows, args->delta.cols,
        [op = *args] __device__(int r, int c, herd_floats_of<1> &sums) {
            herd_quad delta = herd_load(op.delta, r, c);
            float l2 = op.params.v ? herd_l2_factor(&op) : 0;
            if (l2 != 0) {
                delta = delta + l2 * herd_load(op.params, r, c);
                herd_store(op.delta, r, c, delta);
            }
            sums[0] += herd_dot(delta, delta);
        },
        [squares = args->squares] __device__(herd_floats_of<1> sums) {
            *herd_floats(squares, 0) = sums[0];
        });
}

void herd_cuda_max_change(herd_gpu *gpu, const herd_max_change_op *args) {
    herd_launch(gpu, 1, HERD_WARP, [op = *args] __device__() {
        float *own = herd_floats(op.report, 0), squares = 0, joint = 0;
        for (int c = threadIdx.x; c < op.squares.cols; c += HERD_WARP) {
            float limit = own[c] = herd_own_limit(&op, c);
            squares += limit * limit * herd_floats(op.squares, 0)[c];
        }
        squares = herd_warp_reduce(squares, herd_plus());
        if (threadIdx.x == 0)
            joint = herd_joint_limit(&op, squares);
        joint = __shfl_sync(~0U, joint, 0);
        for (int c = threadIdx.x; c < op.squares.cols; c += HERD_WARP)
            herd_floats(op.factors, 0)[c] = herd_own_limit(&op, c) * joint;
    });
}

void herd_cuda_apply(herd_gpu *gpu, const herd_apply_op *args) {
    herd_each_quad(
        gpu, args->params.rows, args->params.cols, [op = *args] __device__(int r, int c) {
            herd_quad params = herd_load(op.params, r, c), delta = herd_load(op.delta, r, c);
            const float *factors = herd_floats(op.factors, 0);
            float factor = factors[((const int *)op.owners.v)[r]],
                  keep = factors[op.factors.cols - 1];
            if (factor != 0) {
                params = params + factor * delta;
                herd_store(op.params, r, c, params);
            }
            if (op.keep)
                herd_store(op.delta, r, c, keep != 0 ? keep * delta : herd_quad{});
            if (op.shadow.v)
                herd_store(op.shadow, r, c, params);
        });
}

void herd_cuda_apply_stats(herd_gpu *gpu, const herd_apply_stats_op *args) {
    herd_each(gpu, (size_t)args->stats.rows * args->stats.cols, [op = *args] __device__(int i) {
        herd_apply_stat(&op, i / op.stats.cols, i % op.stats.cols);
    });
}

/* A block takes each matrix. */
void herd_cuda_orthonormal_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    enum { THREADS = 1024, WARPS = THREADS / HERD_WARP };
    herd_launch<THREADS>(
        gpu, count, THREADS, [batch = herd_args_of<herd_orthonormal_op>(ops, count)] __device__() {
            const herd_orthonormal_op &op = batch.v[blockIdx.x];
            if (!herd_constraint_due(op.rng_key, op.chance))
                return;
            int n = op.gram.rows, first_row = threadIdx.x / HERD_WARP,
                first = threadIdx.x % HERD_WARP * 4;
            herd_floats_of<2> traces = {};
            for (int r = first_row; r < n; r += WARPS)
                for (int c = first; c < n; c += 4 * HERD_WARP) {
                    herd_quad q = herd_load_floats(op.gram, r, c);
                    traces[0] += herd_total(HERD_QUAD(i, c + i == r ? q[i] : 0.0F));
                    traces[1] += herd_dot(q, q);
                }
            traces = herd_block_sum(traces);
            herd_orthonormal_step step = herd_orthonormal_plan(&op, traces[0], traces[1]);
            for (int r = first_row; r < n; r += WARPS)
                for (int c = first; c < n; c += 4 * HERD_WARP) {
                    herd_quad diagonal = HERD_QUAD(i, c + i == r ? step.square : 0.0F);
                    herd_store(op.gram, r, c,
                               step.factor * (herd_load_floats(op.gram, r, c) - diagonal));
                }
        });
}

void herd_cuda_orthonormal(herd_gpu *gpu, const herd_orthonormal_op *op) {
    herd_cuda_alone(gpu, herd_cuda_orthonormal_batch, op);
}
