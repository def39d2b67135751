/* CUDA op: a spliced product, with BatchNorm's column sums taken as its tiles are stored. A block
 * keeps to one strip of y's columns, and takes some of its tiles of rows. */
#include "ops/cuda/octet.cuh"
#include "ops/cuda/reduce.cuh"
#include "ops/cuda/tile_product.cuh"

enum {
    ROWS = HERD_PRODUCT_ROWS,
    SUMS = 3,    /* For each column. */
    SHARES = 8,  /* The most shares of a column's sums that a block adds up in shared memory. */
    AT_ONCE = 4, /* The rows whose loads a thread has under way while it stores a tile. */
    PASS = 16,   /* The rows that a block stores together. */
    THREADS_RESIDENT = 512, /* On a processor, which leaves each 128 registers. */
};

/* Copies the steps of one tile's operands, term by term. Columns are counted in octets. */
template <class Product, bool W_TRANSPOSED> struct step_loader {
    using a_tile = typename Product::a_tile;
    using b_tile = typename Product::b_tile;
    static constexpr int THREADS = Product::THREADS, OWN = a_tile::OCTETS / THREADS;
    static constexpr int B_ROWS = THREADS / b_tile::WIDTH; /* That the block copies at once. */
    static constexpr int NO_SOURCE = INT32_MIN;
    const herd_spliced_gemm_op &op;
    int first_col, term = 0, depth = 0;
    int rows[OWN], cols[OWN]; /* The thread's rows of x, and its places in their first steps. */
    /* Of the term. */
    const uint4 *source, *weights;
    int source_cols, starts[OWN];

    HERD_DEVICE step_loader(const herd_spliced_gemm_op &op, int first_row, int first_col)
        : op(op), first_col(first_col) {
        HERD_UNROLLED (i, OWN) {
            unsigned r = first_row + (threadIdx.x + i * THREADS) / 4;
            rows[i] = r / op.windows.count;
            int window = r - rows[i] * op.windows.count;
            cols[i] = ((op.windows.first + window * op.windows.step) >> 3) + threadIdx.x % 4;
        }
    }

    HERD_DEVICE void start_term() {
        const herd_term &t = op.x.terms[term++];
        source = (const uint4 *)t.src.v;
        source_cols = t.src.cols >> 3;
        HERD_UNROLLED (i, OWN) {
            int row = herd_spliced_row(&t, op.x.sequences, rows[i]);
            starts[i] = row < 0 ? NO_SOURCE : row * (t.src.stride >> 3) + cols[i];
        }
        int row = t.col + threadIdx.x / b_tile::WIDTH, col = threadIdx.x % b_tile::WIDTH * 8;
        weights = W_TRANSPOSED ? herd_octet_at(op.w, row + first_col, col)
                               : herd_octet_at(op.w, row, col + first_col);
    }

    HERD_DEVICE void operator()(a_tile a, b_tile b) {
        if (depth == 0)
            start_term();
        int width = op.windows.width >> 3, stride = op.w.stride >> 3;
        bool in_window = depth + (int)threadIdx.x % 4 < width;
        /* Narrow results come from convolutions, whose windows overlap. */
        HERD_UNROLLED (i, OWN)
            herd_start_copy<THREADS == 2 * HERD_WARP_COLS>(
                a.at(threadIdx.x / 4, threadIdx.x % 4) + i * THREADS, source + (starts[i] + depth),
                in_window & (starts[i] != NO_SOURCE) & ((unsigned)(cols[i] + depth) < source_cols));
        int row = threadIdx.x / b_tile::WIDTH, octet = threadIdx.x % b_tile::WIDTH;
        HERD_UNROLLED (i, b_tile::OCTETS / THREADS) {
            bool present = W_TRANSPOSED ? in_window & (first_col + row + i * B_ROWS < op.y.cols)
                                        : (depth + (row + i * B_ROWS) / 8 < width) &
                                              (first_col + 8 * octet < op.y.cols);
            herd_start_copy(b.at(row, octet) + i * THREADS, weights + i * B_ROWS * stride, present);
        }
        weights += W_TRANSPOSED ? HERD_STEP_DEPTH / 8 : HERD_STEP_DEPTH * stride;
        depth = depth + HERD_STEP_DEPTH / 8 < width ? depth + HERD_STEP_DEPTH / 8 : 0;
    }
};

template <int TYPE, int COLS, bool W_TRANSPOSED> struct spliced_work {
    using product = herd_tile_product<TYPE, COLS, false, !W_TRANSPOSED>;
    static constexpr int THREADS = product::THREADS, OCTETS = COLS / 8;
    static constexpr int STRIDE = OCTETS + 1; /* Of a finished tile, which keeps banks apart. */
    typedef float column_sums[SUMS][COLS];
    static_assert(ROWS * STRIDE * sizeof(uint4) + SHARES * sizeof(column_sums) <=
                  product::OCTETS * sizeof(uint4));

    herd_spliced_gemm_op op;
    column_sums *partials; /* For each block, if there are moments or slopes. */
    unsigned *counters;

    /* Leaves the product, its bias and the ReLU in `tile`, as y stores them. */
    HERD_DEVICE void multiply(uint4 *tile, int first_row, int first_col) const {
        float unit = op.x.terms[0].scale * herd_unscaling(op.x.terms[0].src);
        float factor = unit * herd_scaling(op.y), lowest = op.rectify ? 0 : -INFINITY;
        product p;
        p.run(tile, op.x.count * herd_blocks(op.windows.width, HERD_STEP_DEPTH),
              op.y.cols - first_col, step_loader<product, W_TRANSPOSED>(op, first_row, first_col),
              [&](int n) {
                  if (!op.bias.v)
                      return float2{};
                  int c = min(first_col + p.col_of(n), op.y.cols - 2);
                  float2 bias = herd_unpack(TYPE, ((const unsigned *)op.bias.v)[c / 2]);
                  return float2{__fdividef(bias.x, unit), __fdividef(bias.y, unit)};
              });
        HERD_UNROLLED (n, HERD_WARP_COLS / 8)
            HERD_UNROLLED (m, 2) {
                herd_quad q = factor * p.sums[m][n];
                q = HERD_QUAD(i, q[i] < lowest ? lowest : q[i]);
                HERD_UNROLLED (i, 2)
                    ((unsigned *)(tile + p.row_of(m, 2 * i) * STRIDE))[p.col_of(n) / 2] =
                        herd_pack(TYPE, q[2 * i], q[2 * i + 1]);
            }
        __syncthreads();
    }

    /* The rows of `add` and of the mask that go with a row of y. */
    struct partner_rows {
        int add, mask;
    };

    /* The threads that store a row in each pass look up one pass each, and start to fetch it. */
    HERD_DEVICE partner_rows look_up(int first, int first_col) const {
        const herd_batch_inputs &batch = op.slopes.in;
        int r = min(first + (int)threadIdx.x % 8 * PASS, op.y.rows - 1);
        int c = min(first_col + (int)threadIdx.x % OCTETS / 8 * HERD_WARP_COLS, op.y.cols - 8);
        partner_rows rows = {op.add.count ? herd_spliced_row(op.add.terms, op.add.sequences, r)
                                          : -1,
                             batch.mask.v ? r % batch.mask.rows : 0};
        if (rows.add >= 0)
            herd_prefetch(herd_octet_at(op.add.terms[0].src, rows.add, c));
        if (op.slopes.means.v)
            herd_prefetch(herd_octet_at(batch.x.terms[0].src, r, c));
        return rows;
    }

    struct row_inputs {
        uint4 add, x;
        herd_quad mask[2];
    };

    HERD_DEVICE row_inputs fetch(partner_rows partners, int first, int pass, int c) const {
        const herd_batch_inputs &batch = op.slopes.in;
        int lane = threadIdx.x % HERD_WARP / 8 * 8 + pass;
        int add = __shfl_sync(~0U, partners.add, lane),
            mask = __shfl_sync(~0U, partners.mask, lane);
        row_inputs in = {{}, {}, {HERD_QUAD(j, 1.0F), HERD_QUAD(j, 1.0F)}};
        if (add >= 0)
            in.add = *herd_octet_at(op.add.terms[0].src, add, c);
        if (op.slopes.means.v)
            in.x = *herd_octet_at(batch.x.terms[0].src, min(first + pass * PASS, op.y.rows - 1), c);
        if (batch.mask.v)
            HERD_UNROLLED (i, 2)
                in.mask[i] = ((const herd_quad *)(herd_floats(batch.mask, mask) + c))[i];
        return in;
    }

    /* Stores a thread's rows of a tile that needs nothing else, and takes their moments. */
    HERD_DEVICE void store(const uint4 *own, int first, int c, herd_octet *sums) const {
        HERD_UNROLLED (pass, ROWS / PASS) {
            if (first + pass * PASS >= op.y.rows)
                break;
            uint4 stored = own[pass * PASS * STRIDE];
            *herd_octet_at(op.y, first + pass * PASS, c) = stored;
            herd_octet y = herd_unpack_octet<TYPE>(stored);
            HERD_UNROLLED (j, 8) {
                sums[0][j] += y[j];
                sums[1][j] += y[j] * y[j];
                sums[2][j] += herd_slope(HERD_RELU, y[j]);
            }
        }
    }

    /* Likewise with `add`, and the sums of dy and of dy * x that the slopes need. */
    HERD_DEVICE void store_derivative(const uint4 *own, partner_rows partners, int first, int c,
                                      herd_octet *sums) const {
        const herd_term &add = op.add.terms[0];
        float factor = op.add.count ? herd_scaling(op.y) * add.scale * herd_unscaling(add.src) : 0;
        float largest = 0;
#pragma unroll 1
        for (int pass = 0; pass < ROWS / PASS; pass += AT_ONCE) {
            row_inputs in[AT_ONCE];
            HERD_UNROLLED (i, AT_ONCE)
                in[i] = fetch(partners, first, pass + i, min(c, op.y.cols - 8));
            HERD_UNROLLED (i, AT_ONCE) {
                int r = first + (pass + i) * PASS;
                if (r >= op.y.rows || c >= op.y.cols)
                    break;
                herd_octet y = herd_unpack_octet<TYPE>(own[(pass + i) * PASS * STRIDE]);
                herd_octet more = herd_unpack_octet<TYPE>(in[i].add);
                herd_octet x = herd_unpack_octet<TYPE>(in[i].x);
                HERD_UNROLLED (j, 8) {
                    y[j] += factor * more[j];
                    largest = fmaxf(largest, fabsf(y[j]));
                    float masked = y[j] * in[i].mask[j / 4][j % 4];
                    sums[0][j] += masked;
                    sums[1][j] += masked * x[j];
                }
                *herd_octet_at(op.y, r, c) = herd_pack_octet<TYPE>(y);
            }
        }
        if (TYPE == HERD_F16 && op.y.loss_scale)
            herd_raise_peak(op.y.loss_scale, herd_magnitude(largest));
    }

    /* Adds some shares to the totals of column threadIdx.x. */
    static HERD_DEVICE void add_shares(const column_sums *shares, int count, float *totals) {
        __syncthreads();
        for (int i = 0; i < count && threadIdx.x < COLS; i++)
            HERD_UNROLLED (k, SUMS)
                totals[k] += shares[i][k][threadIdx.x];
    }

    static HERD_DEVICE void fold(const herd_octet *sums, column_sums *shares, float *totals) {
        HERD_UNROLLED (k, SUMS) {
            herd_octet sum = sums[k];
            for (int distance = OCTETS; distance < HERD_WARP; distance *= 2)
                sum = herd_plus()(sum, herd_exchange(sum, distance));
            if (threadIdx.x % HERD_WARP < OCTETS)
                HERD_UNROLLED (half, 2)
                    ((herd_quad *)
                         shares[threadIdx.x / HERD_WARP][k])[threadIdx.x % OCTETS * 2 + half] =
                        HERD_QUAD(i, sum[4 * half + i]);
        }
        add_shares(shares, THREADS / HERD_WARP, totals);
    }

    HERD_DEVICE void prefetch_stats(int c) const {
        for (int k = 0; k < op.moments.stats.rows; k++)
            herd_prefetch(herd_doubles(op.moments.stats, k) + c);
        for (int k = 0; k < op.moments.relu_stats.rows; k++)
            herd_prefetch(herd_doubles(op.moments.relu_stats, k) + c);
    }

    /* Replaces the block's totals by the strip's, in the last block of the strip. */
    HERD_DEVICE bool join(column_sums *shares, float *totals) const {
        column_sums *strip = partials + blockIdx.x * gridDim.y;
        if (threadIdx.x < COLS)
            HERD_UNROLLED (k, SUMS)
                strip[blockIdx.y][k][threadIdx.x] = totals[k];
        if (blockIdx.y == 0 && threadIdx.x < COLS)
            prefetch_stats(min(blockIdx.x * COLS + threadIdx.x, op.y.cols - 1));
        if (!herd_is_last(counters + blockIdx.x, gridDim.y))
            return false;
        int quad = threadIdx.x % (COLS / 4), share = threadIdx.x / (COLS / 4);
        herd_quad sums[SUMS] = {};
#pragma unroll 4
        for (unsigned block = share; block < gridDim.y; block += SHARES)
            HERD_UNROLLED (k, SUMS)
                sums[k] = sums[k] + herd_load_shared_result((herd_quad *)strip[block][k] + quad);
        HERD_UNROLLED (k, SUMS) {
            ((herd_quad *)shares[share][k])[quad] = sums[k];
            totals[k] = 0;
        }
        add_shares(shares, SHARES, totals);
        return true;
    }

    HERD_DEVICE void finish(int c, const float *totals) const {
        if (op.moments.transform.v) {
            herd_finish_moments(&op.moments, c, totals[0], totals[1]);
            herd_finish_relu_stats(&op.moments, c, totals[0], totals[2]);
            return;
        }
        const herd_view &transform = op.slopes.in.transform;
        double unit = herd_unscaling(op.y), sum = unit * totals[0];
        herd_finish_slopes(&op.slopes, c, sum,
                           unit * totals[1] * herd_floats(transform, 0)[c] +
                               sum * herd_floats(transform, 1)[c]);
    }

    HERD_DEVICE void operator()() const {
        __shared__ uint4 memory[product::OCTETS];
        column_sums *shares = (column_sums *)(memory + ROWS * STRIDE);
        int first_col = blockIdx.x * COLS, row = threadIdx.x / OCTETS, octet = threadIdx.x % OCTETS;
        int c = first_col + 8 * octet;
        float totals[SUMS] = {};
        for (int first = blockIdx.y * ROWS; first < op.y.rows; first += gridDim.y * ROWS) {
            bool is_derivative = op.add.count || op.slopes.means.v;
            partner_rows partners =
                is_derivative ? look_up(first + row, first_col) : partner_rows{};
            multiply(memory, first, first_col);
            herd_octet sums[SUMS] = {};
            const uint4 *own = memory + row * STRIDE + octet;
            if (is_derivative)
                store_derivative(own, partners, first + row, c, sums);
            else if (c < op.y.cols)
                store(own, first + row, c, sums);
            if (partials)
                fold(sums, shares, totals);
            __syncthreads();
        }
        c = first_col + threadIdx.x;
        if (partials && join(shares, totals) && threadIdx.x < COLS && c < op.y.cols)
            finish(c, totals);
    }
};

template <int TYPE, int COLS, bool W_TRANSPOSED>
static void launch(herd_gpu *gpu, const herd_spliced_gemm_op *op) {
    using work = spliced_work<TYPE, COLS, W_TRANSPOSED>;
    unsigned strips = herd_blocks(op->y.cols, COLS), tiles = herd_blocks(op->y.rows, ROWS);
    unsigned fitting = HERD_MAX(THREADS_RESIDENT / work::THREADS * gpu->processors / strips, 1U);
    unsigned blocks = HERD_MIN(tiles, fitting);
    work body = {*op};
    if (op->moments.transform.v || op->slopes.means.v) {
        body.partials = (typename work::column_sums *)herd_cuda_workspace(
            gpu, strips * blocks * sizeof *body.partials);
        body.counters = herd_cuda_counters(gpu, strips);
    }
    herd_launch<THREADS_RESIDENT>(gpu, dim3(strips, blocks), work::THREADS, body);
}

template <int TYPE> static void launch_for_shape(herd_gpu *gpu, const herd_spliced_gemm_op *op) {
    constexpr int narrow = HERD_WARP_COLS, wide = 2 * HERD_WARP_COLS;
    if (op->y.cols <= narrow)
        (op->w_transposed ? launch<TYPE, narrow, true> : launch<TYPE, narrow, false>)(gpu, op);
    else
        (op->w_transposed ? launch<TYPE, wide, true> : launch<TYPE, wide, false>)(gpu, op);
}

/* For any types and alignment. */
static void multiply_plainly(herd_gpu *gpu, const herd_spliced_gemm_op *args) {
    herd_each(gpu, (size_t)args->y.rows * args->y.cols, [op = *args] __device__(unsigned i) {
        int r = i / op.y.cols, c = i % op.y.cols;
        int first = op.windows.first + r % op.windows.count * op.windows.step;
        float sum = op.bias.v ? herd_load_one(op.bias, 0, c) : 0;
        for (const herd_term *t = op.x.terms; t < op.x.terms + op.x.count; t++) {
            int row = herd_spliced_row(t, op.x.sequences, r / op.windows.count);
            int end = row < 0 ? 0 : min(op.windows.width, t->src.cols - first);
#pragma unroll 1
            for (int k = max(-first, 0); k < end; k++)
                sum += t->scale * herd_load_one(t->src, row, first + k) *
                       herd_load_one(op.w, t->col + (op.w_transposed ? c : k),
                                     op.w_transposed ? k : c);
        }
        int source = op.add.count ? herd_spliced_row(op.add.terms, op.add.sequences, r) : -1;
        if (source >= 0)
            sum += op.add.terms[0].scale * herd_load_one(op.add.terms[0].src, source, c);
        herd_store_one(op.y, r, c, op.rectify ? herd_activate(HERD_RELU, sum) : sum);
    });
}

void herd_cuda_spliced_gemm(herd_gpu *gpu, const herd_spliced_gemm_op *op) {
    bool moments = op->moments.transform.v, slopes = op->slopes.means.v;
    bool sums_fit = moments ? !slopes && !op->add.count && !op->y.loss_scale
                            : !slopes || herd_spliced_slopes_are_fast(&op->slopes, op->y.type);
    if (gpu->dev.splices_products && herd_spliced_gemm_is_fast(op) && sums_fit) {
        (op->y.type == HERD_F16 ? launch_for_shape<HERD_F16> : launch_for_shape<HERD_BF16>)(gpu,
                                                                                            op);
        return;
    }
    multiply_plainly(gpu, op);
    if (moments)
        herd_cuda_batch_moments(gpu, &op->moments);
    if (slopes)
        herd_cuda_batch_slopes(gpu, &op->slopes);
}
