/* CUDA op: natural gradient's projection, shrinking and norms. On 16-bit numbers it is one kernel,
 * which reads X where it lies. A block takes one or two tiles of rows, and a tile's warps share out
 * the columns, once for H = X W' and once for X - H W. */
#include "ops/cuda/mma.cuh"
#include "ops/cuda/reduce.cuh"

enum {
    THREADS = 384,
    WARPS = THREADS / HERD_WARP,
    TILE_ROWS = 32,
    MOST_TILES = 2,
    CHUNK = HERD_NG_CHUNK
};

/* STEPS is the rank in sixteens. Thread 4 g + t has columns 8 t to 8 t + 7 of each chunk, in rows
 * g, g + 8, g + 16 and g + 24 of the tile. A row or column that is out of range is replaced by the
 * last one and its results are dropped, because a load under a condition is slow to start. */
template <int TYPE, int STEPS> struct shrink_thread {
    const herd_ng_shrink_op &op;
    int ways, tile, way, g, t, first_row;

    HERD_DEVICE shrink_thread(const herd_ng_shrink_op &op, int tiles)
        : op(op), ways(WARPS >> (tiles - 1)), tile(threadIdx.x / HERD_WARP >= ways),
          way(threadIdx.x / HERD_WARP - tile * ways), g(threadIdx.x % HERD_WARP / 4),
          t(threadIdx.x % 4), first_row((blockIdx.x * tiles + tile) * TILE_ROWS + g) {}

    /* Calls load(chunk) and then use(chunk, x, what load gave) for each of this warp's chunks. */
    template <class Load, class Use> HERD_DEVICE void each_chunk(Load load, Use use) const {
        int chunk = way * CHUNK, parts = op.x.count - !op.x.terms[op.x.count - 1].src.v;
        int ones = parts < op.x.count ? op.x.cols - 1 : -1;
        for (int part = 0; part < parts; part++) {
            const herd_term &term = op.x.terms[part];
            int first = term.col, cols = term.src.cols;
            int end = part + 1 < parts ? first + cols : op.x.cols;
            const uint4 *source = (const uint4 *)term.src.v;
            unsigned rows[4];
            HERD_UNROLLED (i, 4)
                rows[i] = min(first_row + 8 * i, op.x.rows - 1) * (term.src.stride / 8U);
#pragma unroll 1
            for (; chunk < end; chunk += ways * CHUNK) {
                int c = chunk + 8 * t;
                uint4 x[4];
                HERD_UNROLLED (i, 4)
                    x[i] = source[rows[i] + min(c - first, cols - 1) / 8U];
                auto w = load(chunk);
                if (chunk + CHUNK > first + cols)
                    HERD_UNROLLED (i, 4)
                        x[i] = at_the_edge(c - first < cols ? x[i] : uint4{}, ones - c);
                use(chunk, x, w);
            }
        }
    }

    /* Puts a 1 in element `place`, if there is one. It was zero. */
    static HERD_DEVICE uint4 at_the_edge(uint4 x, unsigned place) {
        unsigned one = herd_pack(TYPE, 1, 0) << place % 2 * 16, word = place / 2;
        return {x.x | (word == 0 ? one : 0), x.y | (word == 1 ? one : 0),
                x.z | (word == 2 ? one : 0), x.w | (word == 3 ? one : 0)};
    }

    /* Vector V of W at a row and a column. */
    template <class V> HERD_DEVICE V load_w(int r, int c) const {
        constexpr unsigned width = sizeof(V) / 2;
        return ((const V *)op.w.v)[min(r, op.w.rows - 1) * (op.w.stride / width) +
                                   min(c, (op.w.cols - 1) | 7) / width];
    }

    template <class V, int N> struct vectors { V v[N]; };

    /* This warp's share of H. */
    HERD_DEVICE void project(herd_quad (&h)[2][2 * STEPS]) const {
        each_chunk(
            [&](int chunk) {
                vectors<uint4, 2 * STEPS> w;
                HERD_UNROLLED (n, 2 * STEPS)
                    w.v[n] = load_w<uint4>(8 * n + g, chunk + 8 * t);
                return w;
            },
            [&](int, const uint4 *x, const auto &w) {
                HERD_UNROLLED (m, 2) {
                    uint4 high = x[2 * m], low = x[2 * m + 1];
                    HERD_UNROLLED (n, 2 * STEPS)
                        herd_mma<TYPE>(h[m][n], {high.x, low.x, high.y, low.y},
                                       {w.v[n].x, w.v[n].y});
                    HERD_UNROLLED (n, 2 * STEPS)
                        herd_mma<TYPE>(h[m][n], {high.z, low.z, high.w, low.w},
                                       {w.v[n].z, w.v[n].w});
                }
            });
    }

    /* Adds up the warps' shares, stores H, and leaves it in `whole` as the left operands of
     * products. Returns this thread's part of what shrinking removes from |X|^2. */
    HERD_DEVICE float join(const herd_quad (&h)[2][2 * STEPS], uint4 (*whole)[2][HERD_WARP],
                           const float *weights) const {
        __shared__ herd_quad shares[WARPS][4][HERD_WARP];
        int lane = threadIdx.x % HERD_WARP, m = way / 2, n = way % 2;
        float removed = 0;
        HERD_UNROLLED (k, STEPS) {
            HERD_UNROLLED (i, 4)
                shares[threadIdx.x / HERD_WARP][i][lane] = h[i / 2][2 * k + i % 2];
            __syncthreads();
            if (way < 4) {
                herd_quad sum = {};
#pragma unroll 6
                for (int i = 0; i < ways; i++)
                    sum = sum + shares[tile * ways + i][way][lane];
                int c = 16 * k + 8 * n + 2 * t;
                HERD_UNROLLED (i, 2) {
                    int r = first_row + 16 * m + 8 * i;
                    unsigned pair = herd_pack(TYPE, c < op.h.cols ? sum[2 * i] : 0,
                                              c + 1 < op.h.cols ? sum[2 * i + 1] : 0);
                    ((unsigned *)&whole[k][m][lane])[2 * n + i] = pair;
                    if (r < op.h.rows && c < op.h.cols) {
                        float2 stored = herd_unpack(TYPE, pair);
                        ((unsigned *)op.h.v)[((size_t)r * op.h.stride + c) / 2] = pair;
                        removed +=
                            weights[c] * stored.x * stored.x + weights[c + 1] * stored.y * stored.y;
                    }
                }
            }
            __syncthreads();
        }
        return removed;
    }

    /* Column g of product n is column 4 g + n of the chunk. Returns the sum of the squares. */
    HERD_DEVICE float shrink(const uint4 (*h)[2][HERD_WARP]) const {
        float squares = 0;
        uint4 *shrunk = (uint4 *)op.shrunk.v;
        unsigned stride = op.shrunk.stride / 8;
        each_chunk(
            [&](int chunk) {
                vectors<uint2, 4 * STEPS> w;
                HERD_UNROLLED (i, 4 * STEPS)
                    w.v[i] = load_w<uint2>(i / 2 * 8 + 2 * t + i % 2, chunk + 4 * g);
                return w;
            },
            [&](int chunk, const uint4 *x, const auto &w) {
                herd_quad hw[2][4] = {};
                HERD_UNROLLED (k, STEPS) {
                    uint4 a[2] = {h[k][0][4 * g + t], h[k][1][4 * g + t]};
                    HERD_UNROLLED (n, 4) {
                        auto pair = [&](uint2 above, uint2 below) {
                            return __byte_perm(n < 2 ? above.x : above.y, n < 2 ? below.x : below.y,
                                               n % 2 ? 0x7632 : 0x5410);
                        };
                        uint2 b = {pair(w.v[4 * k], w.v[4 * k + 1]),
                                   pair(w.v[4 * k + 2], w.v[4 * k + 3])};
                        HERD_UNROLLED (m, 2)
                            herd_mma<TYPE>(hw[m][n], a[m], b);
                    }
                }
                HERD_UNROLLED (i, 4) {
                    herd_quad left = herd_unpack<TYPE>(uint2{x[i].x, x[i].y}) -
                                     HERD_QUAD(n, hw[i / 2][n][i % 2 * 2]);
                    herd_quad right = herd_unpack<TYPE>(uint2{x[i].z, x[i].w}) -
                                      HERD_QUAD(n, hw[i / 2][n][i % 2 * 2 + 1]);
                    uint2 first = herd_pack<TYPE>(left), second = herd_pack<TYPE>(right);
                    uint4 *at = shrunk + ((first_row + 8 * i) * stride + chunk / 8 + t);
                    bool inside = (first_row + 8 * i < op.x.rows) & (chunk + 8 * t < op.x.cols);
                    float own = herd_dot(left, left) + herd_dot(right, right);
                    squares += inside ? own : 0;
                    if (inside)
                        *at = {first.x, first.y, second.x, second.y};
                }
            });
        return squares;
    }
};

template <int TYPE, int STEPS> struct shrink_work {
    herd_ng_shrink_op op;
    int tiles; /* In a block. */
    herd_grid_sum_room room;

    HERD_DEVICE void operator()() const {
        __shared__ uint4 whole[MOST_TILES][STEPS][2][HERD_WARP];
        __shared__ float weights[16 * STEPS];
        int j = threadIdx.x;
        float e = j < op.h.cols ? herd_floats(op.spectrum, HERD_SPECTRUM_E)[j] : 0;
        shrink_thread<TYPE, STEPS> thread(op, tiles);
        herd_quad h[2][2 * STEPS] = {};
        herd_floats_of<2> sums;
        thread.project(h);
        if (j < 16 * STEPS)
            weights[j] = 2 - e;
        sums[1] = thread.join(h, whole[thread.tile], weights);
        sums[0] = thread.shrink(whole[thread.tile]);
        double unit = herd_unscaling(op.shrunk);
        if (herd_grid_sum(sums, room))
            herd_finish_scale(&op, unit * unit * sums[0], unit * unit * sums[1]);
    }
};

/* Two tiles to a block read W half as often, and one has twice the warps for its columns. */
template <int TYPE, int STEPS> static void launch(herd_gpu *gpu, const herd_ng_shrink_op *op) {
    bool many_rows = op->x.rows > TILE_ROWS * gpu->processors;
    int tiles = many_rows || op->x.cols <= WARPS * CHUNK ? MOST_TILES : 1;
    unsigned blocks = herd_blocks(op->x.rows, tiles * TILE_ROWS);
    herd_launch<THREADS>(
        gpu, blocks, THREADS,
        shrink_work<TYPE, STEPS>{*op, tiles, herd_room_for_grid_sum<2>(gpu, blocks)});
}

template <int TYPE> static void launch_for_rank(herd_gpu *gpu, const herd_ng_shrink_op *op) {
    (op->w.rows <= 32   ? launch<TYPE, 2>
     : op->w.rows <= 64 ? launch<TYPE, 4>
                        : launch<TYPE, HERD_NG_FUSED_RANK / 16>)(gpu, op);
}

static void shrink_by_products(herd_gpu *gpu, const herd_ng_shrink_op *args) {
    herd_gemm_op products[2];
    herd_gather_op copy = {args->shrunk, args->x};
    herd_ng_products(args, products);
    if (products[0].a.v == args->shrunk.v)
        herd_cuda_gather(gpu, &copy);
    herd_cuda_gemm(gpu, &products[0]);
    herd_cuda_gemm(gpu, &products[1]);
    herd_sum_all<2>(
        gpu, args->h.rows, HERD_MAX(args->shrunk.cols, args->h.cols),
        [shrunk = args->shrunk, hs = args->h,
         spectrum = args->spectrum] __device__(int r, int c, herd_floats_of<2> &sums) {
            herd_quad x = herd_load(shrunk, r, c);
            sums[0] += herd_dot(x, x);
            if (c >= hs.cols)
                return;
            herd_quad h = herd_load(hs, r, c), e = herd_load(spectrum, HERD_SPECTRUM_E, c);
            sums[1] += herd_dot(h * h, HERD_QUAD(i, 2 - e[i]));
        },
        [op = *args] __device__(herd_floats_of<2> sums) {
            herd_finish_scale(&op, sums[0], sums[1]);
        });
}

void herd_cuda_ng_shrink(herd_gpu *gpu, const herd_ng_shrink_op *op) {
    bool one_scale = true;
    for (const herd_term *term = op->x.terms; term < op->x.terms + op->x.count; term++)
        one_scale &= term->src.loss_scale == op->shrunk.loss_scale;
    if (gpu->kernel_arch < HERD_AMPERE || !one_scale || !herd_ng_reads_in_place(&op->x, op->w))
        shrink_by_products(gpu, op);
    else if (op->w.type == HERD_F16)
        launch_for_rank<HERD_F16>(gpu, op);
    else
        launch_for_rank<HERD_BF16>(gpu, op);
}
