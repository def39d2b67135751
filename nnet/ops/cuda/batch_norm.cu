/* CUDA ops: BatchNorm's moments and its backward pass. */
#include "ops/cuda/reduce.cuh"

template <int TYPE> static void batch_moments(herd_gpu *gpu, const herd_batch_moments_op *args) {
    herd_sum_strips<3>(
        gpu, args->x.rows, args->transform.cols, 1,
        [xs = args->x] __device__(herd_own_rows rows, int c, herd_quad *sums) {
            herd_reader<TYPE> x(xs, c);
            rows.each<TYPE, 8>([&](int r) { return x.fetch(r); },
                               [&](int, auto fetched) {
                                   herd_quad q = x(fetched);
                                   sums[0] = sums[0] + q;
                                   sums[1] = sums[1] + q * q;
                                   sums[2] = sums[2] + HERD_QUAD(i, herd_slope(HERD_RELU, q[i]));
                               });
        },
        [op = *args] __device__(int c, const float *totals) {
            herd_finish_moments(&op, c, totals[0], totals[1]);
            herd_finish_relu_stats(&op, c, totals[0], totals[2]);
        });
}

void herd_cuda_batch_moments(herd_gpu *gpu, const herd_batch_moments_op *op) {
    int type = herd_dev_type(&gpu->dev);
    HERD_FOR_TYPE(batch_moments, type, herd_is_simple(op->x, type, 1))(gpu, op);
}

/* What is the same in all of a thread's rows. They lie a multiple of the mask's rows apart. */
struct column_constants {
    herd_quad scale, offset, mask;

    HERD_DEVICE column_constants(const herd_batch_inputs &in, int r, int c)
        : scale(herd_load_floats(in.transform, 0, c % in.transform.cols)),
          offset(herd_load_floats(in.transform, 1, c % in.transform.cols)),
          mask(in.mask.v ? herd_load_floats(in.mask, r % in.mask.rows, c) : HERD_QUAD(i, 1.0F)) {}
};

template <int TYPE> static void batch_slopes(herd_gpu *gpu, const herd_batch_slopes_op *args) {
    herd_sum_strips<2>(
        gpu, args->in.dy.rows, args->means.cols, args->in.mask.rows,
        [in = args->in, dy_copy = args->dy_copy] __device__(herd_own_rows rows, int c,
                                                            herd_quad *sums) {
            herd_reader<TYPE> xs(in.x, c);
            herd_reader<TYPE, 3> dys(in.dy, c);
            herd_writer<TYPE> copy(dy_copy, c);
            column_constants at(in, rows.first, c);
            rows.each<TYPE, 2>([&](int r) { return herd_pair_of(xs.fetch(r), dys.fetch(r)); },
                               [&](int r, auto fetched) {
                                   herd_quad dy = dys(fetched.second);
                                   if (dy_copy.v)
                                       copy.store(r, dy);
                                   sums[0] = sums[0] + dy;
                                   sums[1] =
                                       sums[1] + dy * (xs(fetched.first) * at.scale + at.offset);
                               });
            sums[0] = sums[0] * at.mask;
            sums[1] = sums[1] * at.mask;
        },
        [op = *args] __device__(int c, const float *totals) {
            herd_finish_slopes(&op, c, totals[0], totals[1]);
        });
}

void herd_cuda_batch_slopes(herd_gpu *gpu, const herd_batch_slopes_op *op) {
    int type = herd_dev_type(&gpu->dev);
    bool simple = herd_is_simple(op->in.x, type, 1) && herd_is_simple(op->in.dy, type, 3) &&
                  (!op->dy_copy.v || herd_is_simple(op->dy_copy, type));
    HERD_FOR_TYPE(batch_slopes, type, simple)(gpu, op);
}

template <int TYPE>
static void batch_norm_back(herd_gpu *gpu, const herd_batch_norm_back_op *args) {
    herd_sum_strips<1, true>(
        gpu, args->dx.rows, args->dx.cols, args->in.mask.rows,
        [op = *args] __device__(herd_own_rows rows, int c, herd_quad *sums) {
            herd_reader<TYPE> xs(op.in.x, c), dys(op.in.dy, c);
            herd_writer<TYPE> dx(op.dx, c);
            column_constants at(op.in, rows.first, c);
            herd_quad slope = at.scale * herd_load_floats(op.means, 1, c % op.means.cols);
            /* The derivative at x is of_dy * dy - of_x * x - rest. */
            herd_quad of_dy = at.scale * at.mask, of_x = at.scale * slope;
            herd_quad rest =
                at.scale * herd_load_floats(op.means, 0, c % op.means.cols) + at.offset * slope;
            herd_quad repair =
                op.repair_sign.v ? op.repair * herd_load_floats(op.repair_sign, 0, c) : herd_quad{};
            rows.each<TYPE>(
                [&](int r) { return herd_pair_of(xs.fetch(r), dys.fetch(r)); },
                [&](int r, auto fetched) {
                    herd_quad x = xs(fetched.first),
                              d = of_dy * dys(fetched.second) - of_x * x - rest;
                    sums[0] = sums[0] + d * d;
                    dx.store(r, op.rectified
                                    ? HERD_QUAD(i, d[i] * herd_slope(HERD_RELU, x[i]) + repair[i])
                                    : d);
                });
        },
        [op = *args] __device__(int c, const float *totals) {
            herd_finish_squares(&op, c, totals[0]);
        },
        [stats = args->stats, rng_key = args->rng_key, chance = args->chance] __device__(
            int c) -> bool { return stats.v && herd_stats_due(stats, c, rng_key, chance); });
}

void herd_cuda_batch_norm_back(herd_gpu *gpu, const herd_batch_norm_back_op *op) {
    int type = op->dx.type;
    bool simple = herd_is_simple(op->in.x, type, 1) && herd_is_simple(op->in.dy, type, 1) &&
                  herd_is_simple(op->dx, type);
    HERD_FOR_TYPE(batch_norm_back, type, simple)(gpu, op);
}
