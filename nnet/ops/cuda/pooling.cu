/* CUDA ops: means and deviations over time. */
#include "ops/cuda/reduce.cuh"

void herd_cuda_power_sums(herd_gpu *gpu, const herd_power_sums_op *args) {
    /* A window may be a whole chunk and the rows few, so neighbouring threads share out a quad's
     * sources. They are a multiple of a warp, since all of one take part in its sums. */
    enum { SHARERS = 4 };
    unsigned quads = herd_blocks(args->x.cols, 4), count = args->sums.rows * quads;
    herd_launch(gpu, herd_blocks(count, HERD_BLOCK / SHARERS), HERD_BLOCK,
                [op = *args, quads, count] __device__() {
                    unsigned quad = blockIdx.x * (HERD_BLOCK / SHARERS) + threadIdx.x / SHARERS;
                    int r = min(quad, count - 1) / quads, c = quad % quads * 4, dim = op.x.cols;
                    herd_sources sources = herd_sources_of(op.x.terms, op.x.sequences, r);
                    herd_quad sum = {}, squares = {};
                    for (int i = threadIdx.x % SHARERS; i < sources.count; i += SHARERS) {
                        herd_quad x = herd_load(op.x.terms->src, herd_source_row(sources, i), c);
                        sum = sum + x;
                        squares = squares + x * x;
                    }
                    auto plus = [](herd_quad a, herd_quad b) { return a + b; };
                    sum = herd_warp_reduce<SHARERS>(sum, plus);
                    squares = herd_warp_reduce<SHARERS>(squares, plus);
                    if (quad >= count || threadIdx.x % SHARERS)
                        return;
                    if (c == 0)
                        herd_store_one(op.sums, r, 0, sources.count);
                    herd_store(herd_part(op.sums, 1, dim), r, c, sum);
                    if (herd_has_squares(op.sums.cols, dim))
                        herd_store(herd_part(op.sums, 1 + dim, dim), r, c, squares);
                });
}

void herd_cuda_power_sums_back(herd_gpu *gpu, const herd_power_sums_back_op *args) {
    herd_each_quad(gpu, args->dx.rows, args->dx.cols, [op = *args] __device__(int r, int c) {
        herd_quad dsquares = herd_load(op.dsums, r, 1 + op.dx.cols + c);
        herd_store(op.dx, r, c,
                   herd_load(op.dsums, r, 1 + c) + 2.0F * (herd_load(op.x, r, c) * dsquares));
    });
}

void herd_cuda_mean_stddev(herd_gpu *gpu, const herd_mean_stddev_op *args) {
    herd_each(gpu, (size_t)args->y.rows * args->y.cols, [op = *args] __device__(unsigned i) {
        int r = i / op.y.cols, col = i % op.y.cols, c = col - op.in.log_counts;
        herd_mean_stddev s = herd_mean_stddev_at(&op.in, r, max(c, 0) % op.in.dim);
        herd_store_one(op.y, r, col, c < 0 ? logf(s.count) : c < op.in.dim ? s.mean : s.deviation);
    });
}

void herd_cuda_mean_stddev_back(herd_gpu *gpu, const herd_mean_stddev_back_op *args) {
    herd_each(gpu, (size_t)args->dsums.rows * args->in.dim, [op = *args] __device__(unsigned i) {
        int r = i / op.in.dim, c = i % op.in.dim, mean = op.in.log_counts + c;
        herd_mean_stddev_backward(&op, r, c, herd_load(op.dy, r, mean)[0],
                                  herd_load(op.dy, r, mean + op.in.dim)[0]);
    });
}
