/* CUDA ops: gradient clipping and its self-repair. */
#include "ops/cuda/reduce.cuh"

void herd_cuda_clip(herd_gpu *gpu, const herd_clip_op *args) {
    herd_each_row(gpu, args->dx.rows, args->dx.cols, [op = *args] __device__(int r) {
        auto dys = herd_hold(op.dy, r);
        float squares = 0;
        HERD_OWN_QUADS (c, op.dx.cols)
            squares += herd_dot(dys(c), dys(c));
        float row_clip = herd_row_clip(&op, herd_block_sum(squares));
        herd_floats_of<3> sums = {};
        HERD_OWN_QUADS (c, op.dx.cols) {
            herd_quad x = herd_load(op.x, r, c), dy = dys(c);
            herd_quad dx = HERD_QUAD(i, herd_clipped(&op, dy[i], row_clip));
            herd_quad excess = HERD_QUAD(i, herd_excess(x[i], op.target));
            herd_store(op.dx, r, c, dx);
            sums[0] += herd_dot(dx, dx);
            sums[1] += herd_dot(excess, excess);
            sums[2] += herd_dot(dx, excess);
        }
        sums = herd_block_sum(sums);
        if (threadIdx.x == 0)
            herd_set_row_stats(&op, r, row_clip, sums[0], sums[1], sums[2]);
    });
}

void herd_cuda_clip_repair(herd_gpu *gpu, const herd_clip_repair_op *args) {
    herd_launch(gpu, 1, HERD_BLOCK, [op = *args] __device__() {
        herd_floats_of<HERD_ROW_STATS> sums = {};
        for (int r = threadIdx.x; r < op.row_stats.rows; r += HERD_BLOCK)
            HERD_UNROLLED (k, HERD_ROW_STATS)
                sums[k] += herd_floats(op.row_stats, r)[k];
        sums = herd_block_sum(sums);
        if (threadIdx.x == 0)
            herd_plan_clip_repair(&op, sums.v);
        __syncthreads();
        float after = 0;
        for (int r = threadIdx.x; r < op.row_stats.rows; r += HERD_BLOCK)
            after += herd_repaired_norm(&op, r);
        after = herd_block_sum(after);
        if (threadIdx.x == 0)
            herd_keep_norms(&op, sums[HERD_ROW_STAT_NORM], after);
    });
    herd_each_quad(gpu, args->dx.rows, args->dx.cols, [op = *args] __device__(int r, int c) {
        herd_quad dx = herd_load(op.dx, r, c), x = herd_load(op.x, r, c);
        herd_store(op.dx, r, c, HERD_QUAD(i, herd_repaired(&op, dx[i], x[i])));
    });
}
