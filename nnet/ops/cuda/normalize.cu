/* CUDA ops: Normalize and LogSoftmax. */
#include "ops/cuda/reduce.cuh"

void herd_cuda_normalize(herd_gpu *gpu, const herd_normalize_op *args) {
    herd_each_row(gpu, args->y.rows, args->x.cols, [op = *args] __device__(int r) {
        auto x = herd_hold(op.x, r);
        int cols = op.x.cols;
        float squares = 0;
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c);
            squares += herd_dot(q, q);
        }
        float scale = herd_normalizer(herd_block_sum(squares), cols, op.rms);
        HERD_OWN_QUADS (c, cols)
            herd_store(herd_part(op.y, 0, cols), r, c, scale * x(c));
        if (op.y.cols > cols && threadIdx.x == 0)
            herd_store_one(op.y, r, cols, logf(op.rms / scale));
    });
}

void herd_cuda_normalize_back(herd_gpu *gpu, const herd_normalize_back_op *args) {
    herd_each_row(gpu, args->dx.rows, args->x.cols, [op = *args] __device__(int r) {
        auto x = herd_hold(op.x, r), dy = herd_hold(op.dy, r);
        int cols = op.x.cols;
        float dlog = op.dy.cols > cols ? herd_load(op.dy, r, cols)[0] : 0;
        herd_floats_of<2> sums = {};
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c);
            sums[0] += herd_dot(q, q);
            sums[1] += herd_dot(q, dy(c));
        }
        sums = herd_block_sum(sums);
        float scale = herd_normalizer(sums[0], cols, op.rms);
        float slope = herd_normalizer_slope(sums[0], sums[1], dlog, cols, op.rms);
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c), dx = scale * dy(c) + slope * q;
            if (op.relu_dx.v)
                herd_store(op.relu_dx, r, c,
                           dx * HERD_QUAD(i, herd_slope(HERD_RELU, q[i])) +
                               op.repair * herd_load_floats(op.repair_sign, 0, c));
            herd_store(op.dx, r, c, dx);
        }
    });
}

void herd_cuda_log_softmax(herd_gpu *gpu, const herd_log_softmax_op *args) {
    herd_each_row(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r) {
        auto x = herd_hold(op.x, r);
        int cols = op.y.cols;
        float most = -INFINITY, sum = 0;
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = herd_within(x(c), c, cols, -INFINITY);
            most = fmaxf(most, fmaxf(fmaxf(q[0], q[1]), fmaxf(q[2], q[3])));
        }
        most = herd_block_reduce(most, herd_larger());
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c);
            sum += herd_total(herd_within(HERD_QUAD(i, herd_exp(q[i] - most)), c, cols));
        }
        float log_sum = logf(herd_block_sum(sum));
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c);
            herd_store(op.y, r, c, HERD_QUAD(i, q[i] - most - log_sum));
        }
    });
}

void herd_cuda_log_softmax_back(herd_gpu *gpu, const herd_log_softmax_back_op *args) {
    herd_each_row(gpu, args->dx.rows, args->dx.cols, [op = *args] __device__(int r) {
        auto dy = herd_hold(op.dy, r);
        float sum = 0;
        HERD_OWN_QUADS (c, op.dx.cols)
            sum += herd_total(dy(c));
        sum = herd_block_sum(sum);
        HERD_OWN_QUADS (c, op.dx.cols) {
            herd_quad y = herd_load(op.y, r, c);
            herd_store(op.dx, r, c, dy(c) - sum * HERD_QUAD(i, herd_exp(y[i])));
        }
    });
}
