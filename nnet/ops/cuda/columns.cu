/* CUDA ops: merging and transposing columns. */
#include "ops/cuda/launch.cuh"

/* Of the columns from c on, those that lie in c's run. */
static HERD_DEVICE herd_quad merge(const herd_merge_cols_op &op, int r, int c) {
    const int *map = (const int *)op.map.v;
    int first = map[c / op.run], end = map[c / op.run + 1];
    herd_quad so_far = {};
    for (int k = first; k < end; k++) {
        herd_quad x = herd_load(op.x, r, map[k] * op.run + c % op.run);
        so_far = HERD_QUAD(i, herd_merge(op.how, so_far[i], x[i], k == first));
    }
    return HERD_QUAD(i, herd_merged(op.how, so_far[i]));
}

void herd_cuda_merge_cols(herd_gpu *gpu, const herd_merge_cols_op *args) {
    herd_each_quad(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r, int c) {
        herd_store(op.y, r, c,
                   op.run % 4 == 0 ? merge(op, r, c)
                                   : HERD_QUAD(i, c + i < op.y.cols ? merge(op, r, c + i)[0] : 0));
    });
}

void herd_cuda_merge_cols_back(herd_gpu *gpu, const herd_merge_cols_back_op *args) {
    herd_each(gpu, (size_t)args->dx.rows * args->dx.cols, [op = *args] __device__(unsigned i) {
        int r = i / op.dx.cols, c = i % op.dx.cols;
        const int *map = (const int *)op.map.v;
        float x = herd_load(op.x, r, c)[0], sum = 0;
        x = herd_rounded(op.y.type, x); /* As a maximum was when it was stored. */
        for (int k = map[c]; k < map[c + 1]; k++)
            sum += herd_load(op.dy, r, map[k])[0] *
                   herd_merge_slope(op.how, x, herd_load_one(op.y, r, map[k]));
        herd_store_one(op.dx, r, c, sum);
    });
}

void herd_cuda_transpose(herd_gpu *gpu, const herd_transpose_op *args) {
    herd_each_quad(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r, int c) {
        float factor = op.factor.v ? *herd_floats(op.factor, 0) : 1;
        herd_quad x = HERD_QUAD(i, c + i < op.y.cols ? herd_floats(op.x, c + i)[r] : 0);
        herd_store(op.y, r, c, factor * x + (op.accumulate ? herd_load(op.y, r, c) : herd_quad{}));
    });
}
