/* CUDA ops: sums, copies and products. */
#include "ops/cuda/reduce.cuh"

static HERD_DEVICE float factor_of(const herd_view &factor) {
    return factor.v ? *herd_floats(factor, 0) : 1;
}

void herd_cuda_plain_gemm(herd_gpu *gpu, const herd_gemm_op *args) {
    enum { TILE = 16 };
    dim3 grid(herd_blocks(args->c.rows, TILE), herd_blocks(args->c.cols, TILE));
    herd_launch(gpu, grid, dim3(TILE, TILE), [op = *args] __device__() {
        __shared__ float a[TILE][TILE], b[TILE][TILE];
        auto element = [](const herd_view &m, bool transposed, int i, int j) {
            int r = transposed ? j : i, c = transposed ? i : j;
            return r < m.rows && c < m.cols ? herd_load_one(m, r, c) : 0;
        };
        int x = threadIdx.x, y = threadIdx.y, r = blockIdx.x * TILE + y, c = blockIdx.y * TILE + x;
        float sum = 0;
        for (int k = 0; k < (op.a_transposed ? op.a.rows : op.a.cols); k += TILE) {
            a[y][x] = element(op.a, op.a_transposed, r, k + x);
            b[y][x] = element(op.b, op.b_transposed, k + y, c);
            __syncthreads();
            HERD_UNROLLED (i, TILE)
                sum += a[y][i] * b[i][x];
            __syncthreads();
        }
        if (r >= op.c.rows || c >= op.c.cols)
            return;
        sum *= op.scale * factor_of(op.factor);
        sum += op.add.v ? herd_load_one(op.add, r, c) : 0;
        sum += op.bias.v ? herd_load_one(op.bias, 0, c) : 0;
        herd_store_one(op.c, r, c, op.rectify ? herd_activate(HERD_RELU, sum) : sum);
    });
}

/* What multiplies the product of the stored values of a and b, to give its true share of c. */
static HERD_DEVICE float true_factor(const herd_gemm_op &op) {
    return op.scale * factor_of(op.factor) * herd_unscaling(op.a) * herd_unscaling(op.b);
}

void herd_cuda_gemm_alpha(herd_gpu *gpu, const herd_gemm_op *args, float *alpha) {
    herd_launch(gpu, 1, 1, [op = *args, alpha] __device__() {
        *alpha = true_factor(op) / herd_unscaling(op.c);
    });
}

void herd_cuda_sum_parts(herd_gpu *gpu, const herd_gemm_op *args, herd_view first, int parts) {
    enum { WAYS = 4 };
    unsigned quads = herd_blocks(args->c.cols, 4), count = args->c.rows * quads;
    herd_launch(
        gpu, herd_blocks((size_t)count * WAYS, HERD_BLOCK), HERD_BLOCK,
        [op = *args, first, parts, quads, count] __device__() {
            unsigned i = (blockIdx.x * HERD_BLOCK + threadIdx.x) / WAYS, way = threadIdx.x % WAYS;
            int r = i / quads, c = i % quads * 4;
            herd_quad sum = {};
            for (int part = way; i < count && part < parts; part += WAYS)
                sum = sum + *(const herd_quad *)(herd_floats(first, part * first.rows + r) + c);
            sum = true_factor(op) * herd_warp_reduce<WAYS>(sum, herd_plus());
            if (i < count && way == 0)
                herd_store(op.c, r, c, op.add.v ? sum + herd_load(op.add, r, c) : sum);
        });
}

void herd_cuda_multiply(herd_gpu *gpu, const herd_multiply_op *args) {
    herd_each_quad(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r, int c) {
        herd_store(op.y, r, c, herd_load(op.a, r, c) * herd_load(op.b, r, c));
    });
}

template <int TYPE> static void scale_cols(herd_gpu *gpu, const herd_scale_cols_op *args) {
    herd_each_strip(
        gpu, args->y.rows, args->y.cols, args->mask.rows,
        [op = *args] __device__(herd_own_rows rows, int c) {
            herd_reader<TYPE> x(op.x, c), add(op.add, c);
            herd_writer<TYPE> y(op.y, c);
            herd_quad ones = HERD_QUAD(i, 1.0F);
            herd_quad mask =
                op.mask.v ? herd_load_floats(op.mask, rows.first % op.mask.rows, c) : ones;
            herd_quad scale = mask * (op.scale.v ? herd_load_floats(op.scale, 0, c) : ones);
            herd_quad offset = op.offset.v ? mask * herd_load_floats(op.offset, 0, c) : herd_quad{};
            rows.each<TYPE>([&](int r) { return herd_pair_of(x.fetch(r), add.fetch(r)); },
                            [&](int r, auto fetched) {
                                y.store(r, x(fetched.first) * scale + offset + add(fetched.second));
                            });
        });
}

void herd_cuda_scale_cols(herd_gpu *gpu, const herd_scale_cols_op *op) {
    int type = op->y.type;
    bool simple = herd_is_simple(op->y, type) && herd_is_simple(op->x, type, 1) &&
                  herd_is_simple(op->add, type, 1);
    HERD_FOR_TYPE(scale_cols, type, simple)(gpu, op);
}

template <int TYPE> static void sum_cols(herd_gpu *gpu, const herd_sum_cols_op *args) {
    herd_sum_strips<1>(
        gpu, args->x.rows, args->x.cols, 1,
        [xs = args->x] __device__(herd_own_rows rows, int c, herd_quad *sums) {
            herd_reader<TYPE> x(xs, c);
            rows.each<TYPE, 8>([&](int r) { return x.fetch(r); },
                               [&](int, auto fetched) { sums[0] = sums[0] + x(fetched); });
        },
        [sums = args->sums, factor = args->factor,
         accumulate = args->accumulate] __device__(int c, const float *totals) {
            float old = accumulate ? herd_load_one(sums, 0, c) : 0;
            herd_store_one(sums, 0, c, old + factor_of(factor) * totals[0]);
        });
}

void herd_cuda_sum_cols(herd_gpu *gpu, const herd_sum_cols_op *op) {
    int type = herd_dev_type(&gpu->dev);
    HERD_FOR_TYPE(sum_cols, type, herd_is_simple(op->x, type, 1))(gpu, op);
}
