/* The loop over time that lstm_layer.cu and lstm_layer_back.cu share, and its launch.
 *
 * A step's rows are cut into tiles of 16, which do not depend on each other. A group of blocks
 * takes some of the tiles through all the steps. Each of its blocks has 64 of the cells, and keeps
 * their weights on chip. For each tile of each step it
 *   1. receives the recurrence, which is P wide,
 *   2. multiplies that into its cells,
 *   3. works out the cells, with two rows and two cells to a thread,
 *   4. multiplies what they give into its part of the next recurrence, and
 *   5. sums its share of the group's parts.
 * A group with several tiles does 5 for the tile before, and so seldom waits for a message.
 *
 * A Pass is made from its `args` and its shared `memory`. For each tile the loop calls its fetch,
 * product_in, cells and product_out, in that order, and at the end its finish. */
#ifndef HERD_OPS_CUDA_LSTM_STEPS_CUH
#define HERD_OPS_CUDA_LSTM_STEPS_CUH

#include "ops/cuda/all_reduce.cuh"
#include "ops/cuda/async_copy.cuh"
#include "ops/cuda/warp_product.cuh"

enum {
    HERD_BLOCK_CELLS = 64,
    HERD_BLOCK_WARPS = HERD_BLOCK / HERD_WARP,
    /* The widest recurrence, and a block's gates, are this many columns and slices. */
    HERD_STEP_COLS = HERD_BLOCK_WARPS * HERD_SLICE,
    HERD_STEP_SLICES = HERD_BLOCK_WARPS,
};

struct herd_step_memory {
    herd_row_tile<HERD_STEP_SLICES> received, outgoing;
    float sums[HERD_TILE_ROWS][HERD_STEP_COLS + 4];
};

/* What the blocks of a group send each other about one tile. */
struct herd_tile_messages {
    using sum = herd_all_reduce<HERD_TILE_ROWS * HERD_STEP_COLS / 4>;
    sum recurrence;
    /* The backward pass also sends the squares of each warp's two rows. They go straight to their
     * readers, who may be a step behind, so odd and even steps have places of their own. */
    herd_message squares[2][HERD_BLOCK_WARPS][HERD_LARGEST_GROUP];

    /* The recurrence is kept slice by slice, so that a narrow one has the first quads. */
    static HERD_DEVICE unsigned quad_at(unsigned r, unsigned c) {
        return (c / HERD_SLICE * HERD_TILE_ROWS + r) * (HERD_SLICE / 4) + c % HERD_SLICE / 4;
    }
};

struct herd_visit {
    int step, tile;
};

/* The grid has a group's blocks along x, and the groups along y. */
struct herd_lstm_steps {
    int rows, step_rows, steps, tiles;
    unsigned width;      /* P. */
    int first_row, sign; /* Where the pass starts, and which way it goes. */
    herd_tile_messages *messages;

    static HERD_DEVICE unsigned warp() {
        return threadIdx.x / HERD_WARP;
    }
    static HERD_DEVICE unsigned lane() {
        return threadIdx.x % HERD_WARP;
    }
    /* A warp has two rows. This is the first in its lower lanes and the second in the upper, or -1
     * if the tile ends before it. */
    HERD_DEVICE int row(herd_visit at) const {
        int within = at.tile * HERD_TILE_ROWS + threadIdx.x / (HERD_WARP / 2);
        int done = at.step * step_rows + within;
        return (within < step_rows) & (done < rows) ? first_row + sign * done : -1;
    }
    HERD_DEVICE herd_visit after(herd_visit at) const {
        int tile = at.tile + gridDim.y;
        return tile < tiles ? herd_visit{at.step, tile} : herd_visit{at.step + 1, (int)blockIdx.y};
    }

    HERD_DEVICE void send_squares(herd_visit at, uint2 squares) const {
        herd_send(&messages[at.tile].squares[at.step & 1][warp()][blockIdx.x], at.step >> 1,
                  squares);
    }
    /* Message i of a thread is a quad of its row i / 2, and the fifth has one block's squares. */
    static HERD_DEVICE unsigned received_col(int i) {
        return 4 * lane() + i % 2 * HERD_STEP_COLS / 2;
    }
    HERD_DEVICE auto sent_to(herd_visit at) const {
        const herd_tile_messages &tile = messages[at.tile];
        int step = at.step - 1;
        const herd_message *first = tile.recurrence.total + tile.quad_at(2 * warp(), 4 * lane());
        const herd_message *squares = &tile.squares[step & 1][warp()][lane() % HERD_LARGEST_GROUP];
        return [=, width = width](int i) {
            unsigned offset = herd_tile_messages::quad_at(i / 2, i % 2 * HERD_STEP_COLS / 2);
            return i < 4 ? herd_mailbox{first + offset, step, received_col(i) < width}
                         : herd_mailbox{squares, step >> 1, lane() < gridDim.x};
        };
    }

    template <int TYPE, class Pass>
    HERD_DEVICE void run(Pass &pass, herd_step_memory &shared) const {
        bool one_tile = blockIdx.y + gridDim.y >= tiles;
        herd_visit at = {0, (int)blockIdx.y}, before = {steps, 0};
        herd_messages<Pass::MESSAGES> received = {};
        pass.fetch(at);
#pragma unroll 1
        while (at.step < steps) {
            received.await(sent_to(at));
            HERD_UNROLLED (i, 4)
                *(uint2 *)&shared.received.v[2 * warp() + i / 2][received_col(i)] = received[i];
            __syncthreads();
            auto sums = pass.product_in(at, received);
            sums.each([&](int down, herd_quad q) {
                *(herd_quad *)&shared.sums[sums.row() + down][sums.col()] = q;
            });
            herd_commit_copies();
            herd_await_copies();
            __syncthreads();
            pass.cells(at);

            herd_visit now = at, summed = one_tile ? now : before;
            herd_tile_messages::sum &sum = messages[summed.tile].recurrence;
            herd_tile_messages::sum::share parts;
            before = at;
            at = after(at);
            __syncthreads();
            if (!one_tile) {
                sum.request_share(summed.step, parts);
                received.request(sent_to(at));
            }
            if (at.step < steps)
                pass.fetch(at);
            if (now.step < steps - 1 && warp() * HERD_SLICE < width) {
                auto product = pass.product_out();
                herd_message *part = messages[now.tile].recurrence.own_part() +
                                     herd_tile_messages::quad_at(product.row(), product.col());
                product.each([&](int down, herd_quad q) {
                    herd_send(part + herd_tile_messages::quad_at(down, 0), now.step,
                              herd_pack_message<TYPE>(q));
                });
            }
            if (one_tile)
                sum.request_share(summed.step, parts);
            if (summed.step < steps - 1)
                sum.sum_share<TYPE>(summed.step, HERD_TILE_ROWS * width / 4, parts);
            if (one_tile)
                received.request(sent_to(at));
        }
    }
};

template <int TYPE, template <int> class Pass>
__global__ void __launch_bounds__(HERD_BLOCK, 1)
    herd_lstm_kernel(HERD_IN_PLACE typename Pass<TYPE>::args op) {
#if __CUDA_ARCH__ >= 800
    extern __shared__ uint4 dynamic_memory[];
    auto &shared = *(typename Pass<TYPE>::memory *)dynamic_memory;
    Pass<TYPE> pass(op, shared);
    op.steps.template run<TYPE>(pass, shared);
    pass.finish();
#endif
}

/* A block fills a multiprocessor. The groups are the fewest that give none a tile more. */
static inline dim3 herd_lstm_grid(const herd_gpu *gpu, const herd_lstm_recurrence &link, int rows) {
    unsigned blocks = link.projection.rows / HERD_BLOCK_CELLS;
    unsigned tiles = herd_blocks(HERD_MIN(abs(link.delay), rows), HERD_TILE_ROWS);
    return dim3(blocks, herd_blocks(tiles, herd_blocks(tiles, gpu->processors / blocks)));
}

/* The steps of a pass in which row r - delay comes before row r. It clears their messages. */
static inline herd_lstm_steps herd_lstm_steps_for(herd_gpu *gpu, int rows, int delay, int width) {
    herd_lstm_steps steps = {};
    steps.rows = rows;
    steps.step_rows = HERD_MIN(abs(delay), rows);
    steps.steps = herd_blocks(rows, steps.step_rows);
    steps.tiles = herd_blocks(steps.step_rows, HERD_TILE_ROWS);
    steps.width = width;
    steps.first_row = delay > 0 ? 0 : rows - 1;
    steps.sign = delay > 0 ? 1 : -1;
    size_t size = steps.tiles * sizeof(herd_tile_messages);
    uint4 *memory = (uint4 *)herd_cuda_workspace(gpu, size);
    herd_each(gpu, size / sizeof *memory, [memory] __device__(unsigned i) { memory[i] = {}; });
    steps.messages = (herd_tile_messages *)memory;
    return steps;
}

template <template <int> class Pass>
void herd_launch_steps(herd_gpu *gpu, dim3 grid, int type,
                       const typename Pass<HERD_F16>::args &args) {
    auto kernel =
        type == HERD_F16 ? herd_lstm_kernel<HERD_F16, Pass> : herd_lstm_kernel<HERD_BF16, Pass>;
    cudaLaunchAttribute together = {};
    together.id = cudaLaunchAttributeCooperative;
    together.val.cooperative = 1;
    cudaLaunchConfig_t config = herd_launch_config(
        gpu, grid, HERD_BLOCK, sizeof(typename Pass<HERD_F16>::memory), &together);
    if (herd_error(gpu->dev.cx))
        return;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         (int)config.dynamicSmemBytes);
    cudaLaunchKernelEx(&config, kernel, args);
}

#endif
