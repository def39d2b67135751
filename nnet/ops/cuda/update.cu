/* CUDA ops: l2, max-change, the update and the orthonormal constraint. */
#include "ops/cuda/reduce.cuh"

/* A thread has LOADS quads of delta under way, and a block takes ROUNDS such turns. */
struct norm_work {
    enum { LOADS = 4, ROUNDS = 4, BLOCK_QUADS = HERD_BLOCK * LOADS * ROUNDS };
    herd_batch_args<herd_l2_and_norm_op, HERD_SMALL_BATCH> batch;
    herd_block_runs<HERD_SMALL_BATCH> runs;
    herd_grid_sum_room room;

    /* Adds l2 to every HERD_BLOCK-th quad from `first` on, and returns their squares. */
    static HERD_DEVICE float turn(const herd_l2_and_norm_op &op, float l2, unsigned first) {
        unsigned quads = herd_blocks(max(op.delta.cols, 1), 4);
        herd_quad deltas[LOADS] = {}, params[LOADS] = {};
        int r[LOADS], c[LOADS];
        HERD_UNROLLED (i, LOADS) {
            r[i] = (first + i * HERD_BLOCK) / quads;
            c[i] = (first + i * HERD_BLOCK) % quads * 4;
            if (r[i] < op.delta.rows)
                deltas[i] = herd_load_floats(op.delta, r[i], c[i]);
            if (r[i] < op.delta.rows && l2 != 0)
                params[i] = herd_load_floats(op.params, r[i], c[i]);
        }
        float squares = 0;
        HERD_UNROLLED (i, LOADS) {
            herd_quad delta = deltas[i] + l2 * params[i];
            if (r[i] < op.delta.rows && l2 != 0)
                herd_store(op.delta, r[i], c[i], delta);
            squares += herd_dot(delta, delta);
        }
        return squares;
    }

    HERD_DEVICE void operator()() const {
        herd_block_run run = runs.own();
        const herd_l2_and_norm_op &op = batch.v[run.number];
        float l2 = op.params.v ? herd_l2_factor(&op) : 0;
        unsigned first = (blockIdx.x - run.first) * BLOCK_QUADS + threadIdx.x;
        herd_floats_of<1> sums = {};
#pragma unroll 1
        for (int round = 0; round < ROUNDS; round++)
            sums[0] += turn(op, l2, first + round * LOADS * HERD_BLOCK);
        if (herd_grid_sum(sums, room, run))
            *herd_floats(op.squares, 0) = sums[0];
    }
};

void herd_cuda_l2_and_norm_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    norm_work work = {herd_args_of<herd_l2_and_norm_op, HERD_SMALL_BATCH>(ops, count), {}, {}};
    for (int i = 0; i < count; i++) {
        herd_view delta = work.batch.v[i].delta;
        size_t quads = (size_t)delta.rows * herd_blocks(delta.cols, 4);
        work.runs.add(HERD_MAX(herd_blocks(quads, work.BLOCK_QUADS), 1U));
    }
    work.room = herd_room_for_grid_sum<1>(gpu, work.runs.total, count);
    herd_launch(gpu, work.runs.total, HERD_BLOCK, work);
}

void herd_cuda_l2_and_norm(herd_gpu *gpu, const herd_l2_and_norm_op *op) {
    herd_cuda_alone(gpu, herd_cuda_l2_and_norm_batch, op);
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
