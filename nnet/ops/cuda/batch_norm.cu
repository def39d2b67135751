/* CUDA ops: BatchNorm's moments and its backward pass. */
#include "ops/cuda/reduce.cuh"

void herd_cuda_batch_moments(herd_gpu *gpu, const herd_batch_moments_op *args) {
    herd_sum_columns<2>(
        gpu, args->x.rows, args->transform.cols,
        [xs = args->x] __device__(int r, int c, herd_quad *sums) {
            herd_quad x = herd_load(xs, r, c);
            sums[0] = sums[0] + x;
            sums[1] = sums[1] + x * x;
        },
        [op = *args] __device__(int c, const float *totals) {
            herd_finish_moments(&op, c, totals[0], totals[1]);
        });
}

struct normalised {
    herd_quad x, dy, scale, y;

    HERD_DEVICE normalised(const herd_batch_inputs &in, int r, int c)
        : x(herd_load(in.x, r, c)), dy(herd_load(in.dy, r, c)),
          scale(herd_load_floats(in.transform, 0, c)),
          y(x * scale + herd_load_floats(in.transform, 1, c)) {
        if (in.mask.v)
            dy = dy * herd_load_floats(in.mask, (unsigned)r % in.mask.rows, c);
    }
};

void herd_cuda_batch_slopes(herd_gpu *gpu, const herd_batch_slopes_op *args) {
    herd_sum_columns<2>(
        gpu, args->in.dy.rows, args->means.cols,
        [in = args->in] __device__(int r, int c, herd_quad *sums) {
            normalised at(in, r, c);
            sums[0] = sums[0] + at.dy;
            sums[1] = sums[1] + at.dy * at.y;
        },
        [op = *args] __device__(int c, const float *totals) {
            herd_finish_slopes(&op, c, totals[0], totals[1]);
        });
}

/* Returns the derivative at x. */
static HERD_DEVICE herd_quad go_back(const herd_batch_norm_back_op &op, int r, int c) {
    normalised at(op.in, r, c);
    herd_quad d = at.scale * (at.dy - herd_load_floats(op.means, 0, c) -
                              at.y * herd_load_floats(op.means, 1, c));
    herd_quad repair_sign = op.repair_sign.v ? herd_load_floats(op.repair_sign, 0, c) : herd_quad{};
    herd_store(op.dx, r, c,
               op.rectified ? HERD_QUAD(i, d[i] * herd_slope(HERD_RELU, at.x[i]) +
                                               op.repair * repair_sign[i])
                            : d);
    return d;
}

void herd_cuda_batch_norm_back(herd_gpu *gpu, const herd_batch_norm_back_op *args) {
    if (!args->stats.v)
        return herd_each_quad(gpu, args->dx.rows, args->dx.cols,
                              [op = *args] __device__(int r, int c) { go_back(op, r, c); });
    herd_sum_columns<1>(
        gpu, args->dx.rows, args->dx.cols,
        [op = *args] __device__(int r, int c, herd_quad *sums) {
            herd_quad d = go_back(op, r, c);
            sums[0] = sums[0] + d * d;
        },
        [op = *args] __device__(int c, const float *totals) {
            herd_finish_squares(&op, c, totals[0]);
        });
}
