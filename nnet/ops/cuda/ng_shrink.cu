/* CUDA op: natural gradient's projection, shrinking and norms. On 16-bit numbers it is one kernel,
 * which reads X where it lies. A block takes a tile of rows. Slabs of their columns and of W's
 * stream through its shared memory twice, once for H = X W' and once for X - H W. */
#include "ops/cuda/async_copy.cuh"
#include "ops/cuda/ldmatrix.cuh"
#include "ops/cuda/mma.cuh"
#include "ops/cuda/reduce.cuh"

enum { WARPS = HERD_BLOCK / HERD_WARP, SLAB_VECTORS = 2 * HERD_BLOCK };

/* An op with no more rows than this for each processor leaves most of the card idle. */
enum { SMALL_ROWS = 20 };

/* An op in few bytes, so that a batch fits in a kernel's parameters. Widths and strides count
 * vectors of eight columns. */
struct shrinking {
    uint4 *shrunk;
    unsigned *h;
    const uint4 *w;
    float *factor, *totals;
    const float *before, *unit, *e;
    const herd_loss_scale *loss_scale;
    int rows, rank, width, shrunk_stride, h_stride, w_stride;
    int ones; /* The column, or -1. */
    /* X's views, and then an empty one that ends at `width`. */
    struct {
        const uint4 *v;
        int stride, end;
    } parts[HERD_MAX_TERMS + 1];
};

static HERD_DEVICE uint4 *stages() {
    extern __shared__ __align__(128) uint4 stage_memory[];
    return stage_memory;
}

/* STEPS is the rank in sixteens, and ROWS the height of a tile. The stages fit in the 99 KB that a
 * block may have on a consumer card. */
template <int STEPS, int ROWS> struct layout {
    static constexpr int ACROSS = SLAB_VECTORS / ROWS, STAGES = STEPS > 2 && ROWS == 32 ? 3 : 4;
    static constexpr int DOWN = HERD_BLOCK / ACROSS, WAYS = ACROSS / 2;
    /* The vectors that a thread moves, of which the first two are X's. */
    static constexpr int EACH = 2 + (16 * STEPS + DOWN - 1) / DOWN, STAGE = EACH * HERD_BLOCK;

    /* A stage has X's rows and then W's. This order spares ldmatrix any bank conflicts. */
    static HERD_DEVICE int place(int row, int vector) {
        return row * ACROSS + (vector ^ (row & 7));
    }
};

/* A thread's part in moving slabs: one vector of every DOWN-th row. Turn i is slab i % slabs, and
 * has stage i % STAGES. What lies outside X or W is zero. All warps go in step, so nothing hides
 * the time of working out an address: most turns only advance their pointers. */
template <int TYPE, int STEPS, int ROWS> struct slab_mover : layout<STEPS, ROWS> {
    using L = layout<STEPS, ROWS>;
    const shrinking &op;
    int block, slabs, row = threadIdx.x / L::ACROSS, vector = threadIdx.x % L::ACROSS;
    uint4 *own = stages() + L::place(row, vector);

    const uint4 *from[L::EACH];
    unsigned present; /* A bit for each of those. */
    int aimed_until = 0, turn_of_ones;

    HERD_DEVICE slab_mover(const shrinking &op, int block)
        : op(op), block(block), slabs((op.width + L::ACROSS - 1) / L::ACROSS),
          turn_of_ones(op.ones >= 0 && op.ones / 8 % L::ACROSS == vector ? slabs - 1 : -1) {}

    static HERD_DEVICE int stage(int turn) {
        return (unsigned)turn % L::STAGES * L::STAGE;
    }
    HERD_DEVICE int x_row(int i) const {
        return block * ROWS + row + i * L::DOWN;
    }

    /* Sets the pointers for a turn, and finds how long they will stay in the same view. */
    HERD_DEVICE void aim(int turn) {
        int c = (turn < slabs ? turn : turn - slabs) * L::ACROSS + vector, part = 0, start = 0;
        present = 0;
        aimed_until = turn + 1;
        if (c >= op.width)
            return;
        while (c >= op.parts[part].end)
            start = op.parts[part++].end;
        aimed_until += (op.parts[part].end - 1 - c) / L::ACROSS;
        HERD_UNROLLED (i, L::EACH) {
            int r = i < 2 ? x_row(i) : row + (i - 2) * L::DOWN;
            bool exists = i < 2 ? op.parts[part].v && r < op.rows : r < op.rank;
            from[i] = !exists ? op.w
                      : i < 2 ? op.parts[part].v + (size_t)r * op.parts[part].stride + (c - start)
                              : op.w + r * op.w_stride + c;
            present |= exists << i;
        }
    }

    HERD_DEVICE void fetch(int turn) {
        if (turn >= aimed_until)
            aim(turn);
        HERD_UNROLLED (i, L::EACH) {
            herd_start_copy(own + stage(turn) + i * HERD_BLOCK, from[i], present >> i & 1);
            from[i] += L::ACROSS;
        }
        herd_commit_copies();
    }

    /* Returns a turn's stage, once all of it has arrived and all warps have ended the turn before.
     */
    HERD_DEVICE uint4 *await(int turn) {
        herd_await_copies<L::STAGES - 2>();
        if (turn == turn_of_ones) {
            HERD_UNROLLED (i, 2)
                if (x_row(i) < op.rows)
                    ((uint16_t *)(own + stage(turn) + i * HERD_BLOCK))[op.ones % 8] =
                        herd_pack(TYPE, 1, 0);
            turn_of_ones += slabs;
        }
        __syncthreads();
        return stages() + stage(turn);
    }

    /* use(stage) for each slab of the first pass. */
    template <class Use> HERD_DEVICE void read(Use use) {
        HERD_UNROLLED (i, L::EACH)
            from[i] = op.w;
#pragma unroll 1
        for (int turn = 1 - L::STAGES; turn < slabs; turn++) {
            uint4 *arrived = turn >= 0 ? await(turn) : NULL;
            if (turn >= 0)
                use(arrived);
            fetch(turn + L::STAGES - 1);
        }
    }

    /* change(stage) for each slab of the second pass. Its X then goes to `shrunk`. */
    template <class Change> HERD_DEVICE void rewrite(Change change) {
        uint4 *to[2];
        int left[2]; /* The vectors of the row from `to` on. */
        HERD_UNROLLED (i, 2) {
            to[i] = op.shrunk + (size_t)x_row(i) * op.shrunk_stride + vector;
            left[i] = x_row(i) < op.rows ? op.width - vector : 0;
        }
        uint4 *arrived = await(slabs);
#pragma unroll 1
        for (int turn = slabs; turn < 2 * slabs; turn++) {
            fetch(turn + L::STAGES - 1);
            change(arrived);
            arrived = await(turn + 1);
            HERD_UNROLLED (i, 2) {
                uint4 changed = own[stage(turn) + i * HERD_BLOCK];
                if (left[i] > 0)
                    *to[i] = changed;
                to[i] += L::ACROSS;
                left[i] -= L::ACROSS;
            }
        }
        herd_await_copies<0>();
    }
};

/* A warp takes 32 rows of the tile, and 16 columns of each slab. */
template <int TYPE, int STEPS, int ROWS> struct slab_user : layout<STEPS, ROWS> {
    using L = layout<STEPS, ROWS>;
    int lane = threadIdx.x % HERD_WARP, way = threadIdx.x / HERD_WARP % L::WAYS;
    int first_row = threadIdx.x / HERD_WARP / L::WAYS * 32;

    /* 16 rows from `row` on, in the order of a product's left operand. */
    template <bool TRANSPOSED> HERD_DEVICE uint4 square(const uint4 *stage, int row) const {
        return herd_load_matrices<TRANSPOSED>(stage + row * L::ACROSS +
                                              L::place(lane % 16, 2 * way + lane / 16));
    }

    HERD_DEVICE void project(const uint4 *stage, herd_quad (&h)[STEPS][2][2]) const {
        uint4 x[2] = {square<false>(stage, first_row), square<false>(stage, first_row + 16)};
        HERD_UNROLLED (k, STEPS) {
            uint4 w = herd_load_matrices<false>(
                stage + (ROWS + 16 * k) * L::ACROSS +
                L::place(lane / 16 * 8 + lane % 8, 2 * way + lane / 8 % 2));
            HERD_UNROLLED (m, 2) {
                herd_mma<TYPE>(h[k][m][0], x[m], {w.x, w.y});
                herd_mma<TYPE>(h[k][m][1], x[m], {w.z, w.w});
            }
        }
    }

    /* Adds up the warps' shares of H in a stage that is spare, stores H, and leaves it in `whole`
     * as left operands. Returns this thread's part of what shrinking removes from |X|^2. */
    HERD_DEVICE float join(const shrinking &op, int block, const herd_quad (&h)[STEPS][2][2],
                           uint4 *spare, const float *weights, uint4 (&whole)[STEPS][2]) const {
        __shared__ uint4 joined[ROWS / 32][2][HERD_WARP];
        auto shares = (herd_quad(*)[4][HERD_WARP])spare + first_row / 32 * L::WAYS;
        static_assert(L::STAGE >= WARPS * 4 * HERD_WARP && L::WAYS >= 4);
        int m = way / 2, n = way % 2;
        float removed = 0;
        __syncthreads();
        HERD_UNROLLED (k, STEPS) {
            HERD_UNROLLED (i, 4)
                shares[way][i][lane] = h[k][i / 2][i % 2];
            __syncthreads();
            if (way < 4) {
                herd_quad sum = {};
                HERD_UNROLLED (i, L::WAYS)
                    sum = sum + shares[i][way][lane];
                int c = 16 * k + 8 * n + lane % 4 * 2;
                HERD_UNROLLED (i, 2) {
                    int r = block * ROWS + first_row + 16 * m + 8 * i + lane / 4;
                    unsigned pair = herd_pack(TYPE, sum[2 * i], sum[2 * i + 1]);
                    float2 stored = herd_unpack(TYPE, pair);
                    ((unsigned *)&joined[first_row / 32][m][lane])[2 * n + i] = pair;
                    removed +=
                        weights[c] * stored.x * stored.x + weights[c + 1] * stored.y * stored.y;
                    if (r < op.rows && c < op.rank)
                        op.h[(size_t)r * op.h_stride * 4 + c / 2] = pair;
                }
            }
            __syncthreads();
            HERD_UNROLLED (i, 2)
                whole[k][i] = joined[first_row / 32][i][lane];
        }
        return removed;
    }

    /* Replaces X by X - H W. Returns the sum of the squares. */
    HERD_DEVICE float shrink(uint4 *stage, const uint4 (&h)[STEPS][2]) const {
        herd_quad hw[2][2] = {};
        HERD_UNROLLED (k, STEPS) {
            uint4 w = square<true>(stage, ROWS + 16 * k);
            HERD_UNROLLED (m, 2) {
                herd_mma<TYPE>(hw[m][0], h[k][m], {w.x, w.y});
                herd_mma<TYPE>(hw[m][1], h[k][m], {w.z, w.w});
            }
        }
        float squares = 0;
        HERD_UNROLLED (n, 2) {
            unsigned *at =
                (unsigned *)(stage + first_row * L::ACROSS + L::place(lane / 4, 2 * way + n)) +
                lane % 4;
            HERD_UNROLLED (i, 4) {
                float2 x = herd_unpack(TYPE, at[8 * i * L::ACROSS * 4]);
                float low = x.x - hw[i / 2][n][i % 2 * 2], high = x.y - hw[i / 2][n][i % 2 * 2 + 1];
                squares += low * low + high * high;
                at[8 * i * L::ACROSS * 4] = herd_pack(TYPE, low, high);
            }
        }
        return squares;
    }
};

template <int TYPE, int STEPS, int ROWS> struct shrink_work {
    shrinking ops[HERD_SMALL_BATCH];
    herd_block_runs<HERD_SMALL_BATCH> runs;
    herd_grid_sum_room room;

    HERD_DEVICE void operator()() const {
        __shared__ float weights[16 * STEPS];
        herd_block_run run = runs.own();
        const shrinking &op = ops[run.number];
        slab_mover<TYPE, STEPS, ROWS> mover(op, blockIdx.x - run.first);
        slab_user<TYPE, STEPS, ROWS> user;
        float e = op.e[min((int)threadIdx.x, op.rank - 1)], before = *op.before;
        herd_quad shares[STEPS][2][2] = {};
        mover.read([&](const uint4 *stage) { user.project(stage, shares); });
        if (threadIdx.x < 16 * STEPS)
            weights[threadIdx.x] = 2 - e;
        uint4 h[STEPS][2], *spare = stages() + mover.stage(mover.slabs - 1);
        herd_floats_of<2> sums = {{0, user.join(op, mover.block, shares, spare, weights, h)}};
        mover.rewrite([&](uint4 *stage) { sums[0] += user.shrink(stage, h); });
        double stored = op.loss_scale ? op.loss_scale->inverse : 1;
        if (herd_grid_sum(sums, room, run))
            *op.factor = before * (op.unit ? (double)*op.unit : 1) *
                         herd_ng_note_totals(op.totals, op.rows, stored * stored * sums[0],
                                             stored * stored * sums[1]);
    }
};

static shrinking shrinking_of(const herd_ng_shrink_op &op) {
    shrinking s = {};
    s.shrunk = (uint4 *)op.shrunk.v;
    s.h = (unsigned *)op.h.v;
    s.w = (const uint4 *)op.w.v;
    s.factor = herd_floats(op.factor, 0);
    s.totals = herd_floats(op.spectrum, HERD_SPECTRUM_TOTALS);
    s.before = herd_floats(op.before, 0);
    s.e = herd_floats(op.spectrum, HERD_SPECTRUM_E);
    s.loss_scale = op.shrunk.loss_scale;
    s.rows = op.x.rows;
    s.rank = op.w.rows;
    s.width = herd_blocks(op.x.cols, 8);
    s.shrunk_stride = op.shrunk.stride / 8;
    s.h_stride = op.h.stride / 8;
    s.w_stride = op.w.stride / 8;
    s.unit = herd_floats(op.unit, 0);
    int parts = op.x.count - !op.x.terms[op.x.count - 1].src.v;
    s.ones = parts < op.x.count ? op.x.cols - 1 : -1;
    for (int i = 0; i < parts; i++) {
        const herd_term &t = op.x.terms[i];
        s.parts[i] = {(const uint4 *)t.src.v, t.src.stride / 8,
                      (int)herd_blocks(t.col + t.src.cols, 8)};
    }
    s.parts[parts].end = s.width;
    return s;
}

static int steps_for(const herd_ng_shrink_op &op) {
    return op.w.rows <= 32 ? 2 : op.w.rows <= 64 ? 4 : HERD_NG_FUSED_RANK / 16;
}

static bool is_small(const herd_gpu *gpu, const herd_ng_shrink_op &op) {
    return op.x.rows <= SMALL_ROWS * gpu->processors;
}

/* Tall tiles read W half as often, and short ones give twice as many blocks. */
static int tile_rows_for(const herd_gpu *gpu, const herd_ng_shrink_op &op) {
    return steps_for(op) > 2 && !is_small(gpu, op) ? 64 : 32;
}

/* Launches those of the ops that have this type and this layout. */
template <int TYPE, int STEPS, int ROWS>
static void launch(herd_gpu *gpu, const herd_op *ops, int count) {
    shrink_work<TYPE, STEPS, ROWS> work = {};
    for (int i = 0; i < count; i++) {
        const herd_ng_shrink_op &op = *(const herd_ng_shrink_op *)ops[i].args;
        if (op.w.type != TYPE || steps_for(op) != STEPS || tile_rows_for(gpu, op) != ROWS)
            continue;
        work.ops[work.runs.count] = shrinking_of(op);
        work.runs.add(herd_blocks(op.x.rows, ROWS));
    }
    if (!work.runs.count)
        return;
    constexpr int shared_bytes =
        layout<STEPS, ROWS>::STAGES * layout<STEPS, ROWS>::STAGE * sizeof(uint4);
    work.room = herd_room_for_grid_sum<2>(gpu, work.runs.total, work.runs.count);
    cudaFuncSetAttribute(herd_kernel<2 * HERD_BLOCK, true, decltype(work)>,
                         cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
    herd_launch<2 * HERD_BLOCK>(gpu, work.runs.total, HERD_BLOCK, work, shared_bytes);
}

template <int TYPE> static void launch_each_layout(herd_gpu *gpu, const herd_op *ops, int count) {
    launch<TYPE, 2, 32>(gpu, ops, count);
    launch<TYPE, 4, 32>(gpu, ops, count);
    launch<TYPE, 4, 64>(gpu, ops, count);
    launch<TYPE, HERD_NG_FUSED_RANK / 16, 32>(gpu, ops, count);
    launch<TYPE, HERD_NG_FUSED_RANK / 16, 64>(gpu, ops, count);
}

void herd_cuda_ng_shrink_batch(herd_gpu *gpu, const herd_op *ops, int count) {
    launch_each_layout<HERD_F16>(gpu, ops, count);
    launch_each_layout<HERD_BF16>(gpu, ops, count);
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

static bool takes_one_kernel(const herd_gpu *gpu, const herd_ng_shrink_op *op) {
    bool one_scale = true;
    for (const herd_term *term = op->x.terms; term < op->x.terms + op->x.count; term++)
        one_scale &= term->src.loss_scale == op->shrunk.loss_scale;
    return gpu->kernel_arch >= HERD_AMPERE && one_scale && herd_ng_reads_in_place(&op->x, op->w);
}

bool herd_cuda_ng_shrink_is_small(const herd_gpu *gpu, const void *args) {
    const herd_ng_shrink_op *op = (const herd_ng_shrink_op *)args;
    return takes_one_kernel(gpu, op) && is_small(gpu, *op);
}

void herd_cuda_ng_shrink(herd_gpu *gpu, const herd_ng_shrink_op *op) {
    if (takes_one_kernel(gpu, op))
        herd_cuda_alone(gpu, herd_cuda_ng_shrink_batch, op);
    else
        shrink_by_products(gpu, op);
}
