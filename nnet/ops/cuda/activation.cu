/* CUDA ops: element-wise nonlinearities, their statistics and self-repair, and dropout. */
#include "ops/cuda/reduce.cuh"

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

/* When to add to a nonlinearity's statistics, and how. */
template <int N> struct sampling {
    herd_view stats;
    herd_rng_key rng_key;
    float chance;
    int rows;

    HERD_DEVICE bool operator()(int c) const {
        return herd_stats_due(stats, c, rng_key, chance);
    }
    HERD_DEVICE void operator()(int c, const float *totals) const {
        herd_doubles(stats, HERD_STAT_COUNT)[c] += rows;
        HERD_UNROLLED (k, N)
            herd_doubles(stats, HERD_STAT_COUNT + 1 + k)[c] += totals[k];
    }
};

void herd_cuda_value_stats(herd_gpu *gpu, const herd_value_stats_op *args) {
    sampling<2> sample = {args->stats, args->rng_key, args->chance, args->y.rows};
    auto add = [ys = args->y, f = args->f] __device__(int r, int c, herd_quad *sums) {
        herd_quad y = herd_load(ys, r, c);
        sums[0] = sums[0] + y;
        sums[1] = sums[1] + HERD_QUAD(i, herd_slope(f, y[i]));
    };
    herd_sum_columns<2>(gpu, args->y.rows, args->y.cols, add, sample, sample);
}

void herd_cuda_square_stats(herd_gpu *gpu, const herd_square_stats_op *args) {
    sampling<1> sample = {args->stats, args->rng_key, args->chance, args->dy.rows};
    auto add = [dys = args->dy] __device__(int r, int c, herd_quad *sums) {
        herd_quad dy = herd_load(dys, r, c);
        sums[0] = sums[0] + dy * dy;
    };
    herd_sum_columns<1>(gpu, args->dy.rows, args->dy.cols, add, sample, sample);
}

void herd_cuda_self_repair_mask(herd_gpu *gpu, const herd_self_repair_mask_op *args) {
    herd_each(gpu, args->repair_sign.cols, [op = *args] __device__(int c) {
        for (int r = 0; r < op.repair_sign.rows; r++)
            herd_self_repair_unit(&op, r, c);
    });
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

void herd_cuda_draw_mask(herd_gpu *gpu, const herd_draw_mask_op *args) {
    herd_each(gpu, (size_t)args->y.rows * args->y.cols, [op = *args] __device__(int i) {
        int r = i / op.y.cols, c = i % op.y.cols;
        herd_store_one(op.y, r, c, herd_mask_at(&op, herd_step_key(op.rng_key), r, c));
    });
}
