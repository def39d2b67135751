/* CUDA ops: softmax, and the products of attention. */
#include "ops/cuda/reduce.cuh"

void herd_cuda_softmax(herd_gpu *gpu, const herd_softmax_op *args) {
    herd_each_row(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r) {
        auto x = herd_hold(op.x, r);
        float most = -INFINITY, sum = 0;
        HERD_OWN_QUADS (c, op.y.cols) {
            herd_quad q = herd_within(x(c), c, op.y.cols, -INFINITY);
            HERD_UNROLLED (i, 4)
                most = fmaxf(most, q[i]);
        }
        most = herd_block_reduce(most, herd_larger());
        auto powers = [&](int c) {
            herd_quad q = x(c);
            return herd_within(HERD_QUAD(i, herd_exp(q[i] - most)), c, op.y.cols);
        };
        HERD_OWN_QUADS (c, op.y.cols)
            sum += herd_total(powers(c));
        float scale = 1 / herd_block_sum(sum);
        HERD_OWN_QUADS (c, op.y.cols) {
            herd_quad q = scale * powers(c);
            herd_store(op.y, r, c, HERD_QUAD(i, herd_probability(q[i])));
        }
    });
}

void herd_cuda_softmax_back(herd_gpu *gpu, const herd_softmax_back_op *args) {
    herd_each_row(gpu, args->dx.rows, args->dx.cols, [op = *args] __device__(int r) {
        auto y = herd_hold(op.y, r);
        auto dy = herd_hold(op.dy, r);
        float mean = 0;
        HERD_OWN_QUADS (c, op.dx.cols)
            mean += herd_dot(y(c), dy(c));
        mean = herd_block_sum(mean);
        HERD_OWN_QUADS (c, op.dx.cols)
            herd_store(op.dx, r, c, y(c) * (dy(c) - HERD_QUAD(i, mean)));
    });
}

void herd_cuda_window_dots(herd_gpu *gpu, const herd_window_dots_op *args) {
    herd_each(gpu, (size_t)args->dots.rows * args->dots.cols, [op = *args] __device__(unsigned k) {
        int r = k / op.dots.cols, i = k % op.dots.cols, row = herd_window_row(&op.window, r, i);
        float dot = 0;
        for (int c = 0; row >= 0 && c < op.b.cols; c += 4)
            dot += herd_dot(herd_load(op.a, r, c), herd_load(op.b, row, c));
        herd_store_one(op.dots, r, i, herd_load(op.add, r, i)[0] + op.scale * dot);
    });
}

void herd_cuda_window_sums(herd_gpu *gpu, const herd_window_sums_op *args) {
    herd_each_quad(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r, int c) {
        herd_quad sum = {};
        for (int i = 0; i < op.window.positions; i++) {
            int row = herd_window_row(&op.window, r, i);
            if (row >= 0)
                sum = sum + herd_load_one(op.weights, op.transposed ? row : r, i) *
                                herd_load(op.x, row, c);
        }
        herd_store(op.y, r, c, op.scale * sum);
    });
}

void herd_cuda_weight_stats(herd_gpu *gpu, const herd_weight_stats_op *args) {
    herd_sum_columns<2>(
        gpu, args->weights.rows, args->weights.cols,
        [weights = args->weights] __device__(int r, int c, herd_quad *sums) {
            herd_quad w = herd_load(weights, r, c);
            sums[0] = sums[0] + w;
            sums[1] = sums[1] + HERD_QUAD(i, herd_entropy_term(w[i]));
        },
        [op = *args] __device__(int c, const float *totals) {
            if (herd_bernoulli(op.rng_key, op.chance))
                herd_add_weight_stats(&op, c, totals[0], totals[1]);
        });
}
