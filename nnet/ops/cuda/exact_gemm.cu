/* CUDA op: small FP32 products, many in one launch. A block takes a square tile of one product. If
 * the product is deep and has few tiles, several blocks share a tile, and the last adds them up. */
#include "ops/cuda/reduce.cuh"

enum {
    TILE = 64,
    STEP = 32,
    ACROSS = TILE / 4,
    LEAST_SHARE = 128,
    MOST_SHARES = 24,
    FEW_TILES = 16
};

/* An op in few bytes, so that a whole batch fits in a kernel's parameters. */
struct product {
    float *c;
    const float *a, *b, *add;
    void *copy;
    const void *control;
    uint32_t salt;
    float chance;
    int rows, cols, depth, c_stride, a_stride, b_stride, add_stride;
    uint8_t copy_type, shares, a_transposed, b_transposed, symmetric;

    __host__ __device__ int tiles() const {
        return herd_blocks(rows, TILE) * herd_blocks(cols, TILE);
    }
};

/* A TILE by STEP part of an operand, on its way to shared memory. */
struct operand_part {
    const float *v;
    int stride, first, length;
    bool along_depth; /* Neighbours in memory differ in depth. */
    float held[TILE * STEP / HERD_BLOCK];

    HERD_DEVICE int place(int n) const {
        return along_depth ? threadIdx.x / STEP + n * (HERD_BLOCK / STEP) : threadIdx.x % TILE;
    }
    HERD_DEVICE int depth(int n) const {
        return along_depth ? threadIdx.x % STEP : threadIdx.x / TILE + n * (HERD_BLOCK / TILE);
    }
    HERD_DEVICE void fetch(int start, int end) {
        HERD_UNROLLED (n, HERD_LEN(held)) {
            int i = min(first + place(n), length - 1), k = start + depth(n);
            held[n] = k < end ? v[along_depth ? i * stride + k : k * stride + i] : 0;
        }
    }
    HERD_DEVICE void put(herd_quad (*part)[ACROSS + 1]) const {
        HERD_UNROLLED (n, HERD_LEN(held))
            ((float *)part[depth(n)])[place(n)] = held[n];
    }
};

static HERD_DEVICE void multiply(const product &p, int row, int col, int share, herd_quad *sums) {
    __shared__ herd_quad as[STEP][ACROSS + 1], bs[STEP][ACROSS + 1];
    operand_part a = {p.a, p.a_stride, row, p.rows, !p.a_transposed, {}};
    operand_part b = {p.b, p.b_stride, col, p.cols, (bool)p.b_transposed, {}};
    int each = herd_round_up(herd_blocks(p.depth, p.shares), STEP);
    int end = min(p.depth, (share + 1) * each);
    a.fetch(share * each, end);
    b.fetch(share * each, end);
    for (int start = share * each; start < end; start += STEP) {
        a.put(as);
        b.put(bs);
        __syncthreads();
        a.fetch(start + STEP, end);
        b.fetch(start + STEP, end);
        if (row + threadIdx.x / ACROSS * 4 < p.rows)
            HERD_UNROLLED (k, STEP) {
                herd_quad x = as[k][threadIdx.x / ACROSS], y = bs[k][threadIdx.x % ACROSS];
                HERD_UNROLLED (i, 4)
                    sums[i] = sums[i] + x[i] * y;
            }
        __syncthreads();
    }
}

static HERD_DEVICE herd_view view_of(const product &p, const void *v, int stride, int type) {
    herd_view m = {};
    m.v = (void *)v;
    m.cols = p.cols;
    m.stride = stride;
    m.type = type;
    return m;
}

/* Finishes four rows of a quad. */
static HERD_DEVICE void store(const product &p, int row, int col, const herd_quad *sums) {
    herd_view add = view_of(p, p.add, p.add_stride, HERD_F32);
    herd_quad added[4];
    HERD_UNROLLED (i, 4)
        added[i] = p.add && row + i < p.rows ? herd_load_floats(add, row + i, col) : herd_quad{};
    HERD_UNROLLED (i, 4) {
        if (row + i >= p.rows)
            break;
        herd_store(view_of(p, p.c, p.c_stride, HERD_F32), row + i, col, sums[i] + added[i]);
        if (p.copy)
            herd_store(view_of(p, p.copy, p.c_stride, p.copy_type), row + i, col,
                       sums[i] + added[i]);
    }
}

struct products {
    product v[HERD_LARGEST_BATCH];
    herd_block_runs<HERD_LARGEST_BATCH> runs;
    herd_quad *partials; /* A tile for each block of the products that have shares. */
    unsigned *counters;

    /* False in all blocks of a tile but the last, which gets the sums of all. */
    HERD_DEVICE bool join(int first, int shares, herd_quad *sums) const {
        auto at = [&](int block, int i) {
            return partials + ((size_t)block * 4 + i) * HERD_BLOCK + threadIdx.x;
        };
        HERD_UNROLLED (i, 4)
            *at(blockIdx.x, i) = sums[i];
        if (!herd_is_last(counters + first, shares))
            return false;
        HERD_UNROLLED (i, 4)
            sums[i] = {};
#pragma unroll 4
        for (int block = first; block < first + shares; block++)
            HERD_UNROLLED (i, 4)
                sums[i] = sums[i] + herd_load_shared_result(at(block, i));
        return true;
    }

    HERD_DEVICE void operator()() const {
        herd_block_run run = runs.own();
        const product p = v[run.number];
        int tile = (blockIdx.x - run.first) / p.shares, across = herd_blocks(p.cols, TILE);
        int share = (blockIdx.x - run.first) % p.shares;
        int row = tile / across * TILE, col = tile % across * TILE;
        herd_rng_key key = {};
        key.control.v = (void *)p.control;
        key.salt = p.salt;
        if ((p.symmetric && col > row) || !herd_constraint_due(key, p.chance))
            return;
        herd_quad sums[4] = {};
        multiply(p, row, col, share, sums);
        if (p.shares > 1 && !join(blockIdx.x - share, p.shares, sums))
            return;
        bool mirrored = p.symmetric && col < row;
        row += threadIdx.x / ACROSS * 4;
        col += threadIdx.x % ACROSS * 4;
        store(p, row, col, sums);
        if (!mirrored)
            return;
        herd_quad turned[4];
        HERD_UNROLLED (j, 4)
            turned[j] = HERD_QUAD(i, sums[i][j]);
        store(p, col, row, turned);
    }
};

static product product_of(const herd_exact_gemm_op &op) {
    product p = {};
    p.c = (float *)op.c.v;
    p.a = (const float *)op.a.v;
    p.b = (const float *)op.b.v;
    p.add = (const float *)op.add.v;
    p.copy = op.copy.v;
    p.copy_type = op.copy.type;
    p.control = op.rng_key.control.v;
    p.salt = op.rng_key.salt;
    p.chance = op.chance;
    p.rows = op.c.rows;
    p.cols = op.c.cols;
    p.depth = op.a_transposed ? op.a.rows : op.a.cols;
    p.c_stride = op.c.stride;
    p.a_stride = op.a.stride;
    p.b_stride = op.b.stride;
    p.add_stride = op.add.stride;
    p.a_transposed = op.a_transposed;
    p.b_transposed = op.b_transposed;
    p.symmetric = op.a.v && herd_same_view(op.a, op.b) && op.a_transposed != op.b_transposed;
    int shares = HERD_MIN(p.depth / LEAST_SHARE, MOST_SHARES);
    p.shares = p.tiles() <= FEW_TILES ? HERD_MAX(shares, 1) : 1;
    return p;
}

void herd_cuda_exact_gemm_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    products all = {};
    unsigned sharing = 0;
    for (bool shared : {true, false}) {
        for (const herd_op *op = ops; op < ops + count; op++) {
            product p = product_of(*(const herd_exact_gemm_op *)op->args);
            if ((p.shares > 1) != shared)
                continue;
            all.v[all.runs.count] = p;
            all.runs.add(p.tiles() * p.shares);
        }
        sharing = shared ? all.runs.total : sharing;
    }
    all.partials = (herd_quad *)herd_cuda_workspace(gpu, sizeof(float) * sharing * TILE * TILE);
    all.counters = herd_cuda_counters(gpu, sharing);
    herd_launch(gpu, all.runs.total, HERD_BLOCK, all);
}

void herd_cuda_exact_gemm(herd_gpu *gpu, const herd_exact_gemm_op *op) {
    herd_cuda_alone(gpu, herd_cuda_exact_gemm_batch, op);
}
