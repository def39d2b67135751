/* CUDA ops: the statistics of a nonlinearity's values, and of its output's derivative. */
#include "ops/cuda/reduce.cuh"

/* When to add to the statistics, what, and how. With one sum it is squares, and with two it is
 * values and slopes. */
template <int N> struct sampling {
    herd_view stats;
    herd_rng_key rng_key;
    float chance;
    int rows;
    herd_activation f;

    HERD_DEVICE bool operator()(int c) const {
        return herd_stats_due(stats, c, rng_key, chance);
    }
    HERD_DEVICE void add(herd_quad x, herd_quad *sums) const {
        sums[0] = sums[0] + (N == 1 ? x * x : x);
        if constexpr (N == 2)
            sums[1] = sums[1] + HERD_QUAD(i, herd_slope(f, x[i]));
    }
    HERD_DEVICE void operator()(int c, const float *totals) const {
        herd_doubles(stats, HERD_STAT_COUNT)[c] += rows;
        HERD_UNROLLED (k, N)
            herd_doubles(stats, HERD_STAT_COUNT + 1 + k)[c] += totals[k];
    }
};

static sampling<2> sampling_of(const herd_value_stats_op &op) {
    return {op.stats, op.rng_key, op.chance, op.y.rows, op.f};
}

static sampling<1> sampling_of(const herd_square_stats_op &op) {
    return {op.stats, op.rng_key, op.chance, op.dy.rows, HERD_RELU};
}

static const herd_mix &input_of(const herd_value_stats_op &op) {
    return op.y;
}

static const herd_mix &input_of(const herd_square_stats_op &op) {
    return op.dy;
}

/* A small matrix needs just one block for each strip of its columns, and so can be in a batch. */
enum { SMALL_ROWS = 4096, THREADS = 512, QUADS = 8, ROWS_AT_ONCE = THREADS / QUADS, LOADS = 8 };

static bool is_small(const herd_mix &x) {
    const herd_term *t = x.terms;
    return x.count == 1 && t->scale == 1 && !t->map && t->rows == x.rows && t->src.cols == x.cols &&
           herd_is_simple(t->src, t->src.type) && x.rows <= SMALL_ROWS;
}

template <int N> struct small_matrices {
    sampling<N> samples[HERD_SMALL_BATCH];
    herd_view inputs[HERD_SMALL_BATCH];

    template <int TYPE> HERD_DEVICE void add_rows(int c, herd_quad *sums) const {
        const herd_view &x = inputs[blockIdx.y];
        const herd_vector<TYPE> *column = (const herd_vector<TYPE> *)x.v + c / 4;
        float unit = herd_unscaling(x);
        herd_own_rows{(int)threadIdx.x / QUADS, ROWS_AT_ONCE, x.rows}.each<TYPE, LOADS>(
            [&](int r) { return column[(ptrdiff_t)min(r, x.rows - 1) * (x.stride / 4)]; },
            [&](int, herd_vector<TYPE> stored) {
                samples[blockIdx.y].add(unit * herd_unpack<TYPE>(stored), sums);
            });
    }

    HERD_DEVICE void operator()() const {
        __shared__ herd_quad of_warps[N][THREADS / HERD_WARP][QUADS];
        const herd_view &x = inputs[blockIdx.y];
        int me = threadIdx.x, first = blockIdx.x * 4 * QUADS, c = first + me % QUADS * 4;
        if (first >= x.cols || !samples[blockIdx.y](first))
            return;
        herd_quad sums[N] = {};
        if (c < x.cols && x.type == HERD_F32)
            add_rows<HERD_F32>(c, sums);
        else if (c < x.cols && x.type == HERD_F16)
            add_rows<HERD_F16>(c, sums);
        else if (c < x.cols)
            add_rows<HERD_BF16>(c, sums);
        HERD_UNROLLED (k, N) {
            for (int distance = QUADS; distance < HERD_WARP; distance *= 2)
                sums[k] = sums[k] + herd_exchange(sums[k], distance);
            if (me % HERD_WARP < QUADS)
                of_warps[k][me / HERD_WARP][me % QUADS] = sums[k];
        }
        __syncthreads();
        if (me >= 4 * QUADS || first + me >= x.cols)
            return;
        float totals[N] = {};
        HERD_UNROLLED (k, N)
            HERD_UNROLLED (warp, THREADS / HERD_WARP)
                totals[k] += ((const float *)of_warps[k][warp])[me];
        samples[blockIdx.y](first + me, totals);
    }
};

template <int N, class Args>
static void sample_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    small_matrices<N> batch = {};
    int cols = 0;
    for (int i = 0; i < count; i++) {
        const Args &op = *(const Args *)ops[i].args;
        batch.samples[i] = sampling_of(op);
        batch.inputs[i] = input_of(op).terms[0].src;
        batch.inputs[i].rows = input_of(op).rows;
        cols = HERD_MAX(cols, input_of(op).cols);
    }
    herd_launch<THREADS>(gpu, dim3(herd_blocks(cols, 4 * QUADS), count), THREADS, batch);
}

template <int TYPE, int N>
static void sample_strips(herd_gpu *gpu, const herd_mix &x, sampling<N> sample) {
    auto add = [x, sample] __device__(herd_own_rows rows, int c, herd_quad *sums) {
        herd_reader<TYPE> reader(x, c);
        rows.each<TYPE>([&](int r) { return reader.fetch(r); },
                        [&](int, auto fetched) { sample.add(reader(fetched), sums); });
    };
    herd_sum_strips<N>(gpu, x.rows, x.cols, 1, add, sample, sample);
}

template <int N> static void sample_any(herd_gpu *gpu, const herd_mix &x, sampling<N> sample) {
    (herd_is_simple(x, HERD_F16, 1) ? sample_strips<HERD_F16, N>
                                    : sample_strips<HERD_ANY_TYPE, N>)(gpu, x, sample);
}

bool herd_cuda_value_stats_is_small(const herd_gpu *, const void *args) {
    return is_small(((const herd_value_stats_op *)args)->y);
}

bool herd_cuda_square_stats_is_small(const herd_gpu *, const void *args) {
    return is_small(((const herd_square_stats_op *)args)->dy);
}

void herd_cuda_value_stats_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    sample_batch<2, herd_value_stats_op>(gpu, ops, count);
}

void herd_cuda_square_stats_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    sample_batch<1, herd_square_stats_op>(gpu, ops, count);
}

void herd_cuda_value_stats(herd_gpu *gpu, const herd_value_stats_op *op) {
    if (is_small(op->y))
        herd_cuda_alone(gpu, herd_cuda_value_stats_batch, op);
    else
        sample_any(gpu, op->y, sampling_of(*op));
}

void herd_cuda_square_stats(herd_gpu *gpu, const herd_square_stats_op *op) {
    if (is_small(op->dy))
        herd_cuda_alone(gpu, herd_cuda_square_stats_batch, op);
    else
        sample_any(gpu, op->dy, sampling_of(*op));
}
