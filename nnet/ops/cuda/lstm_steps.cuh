/* The loop over time that both passes of lstm_layer.cu share.
 *
 * A step's rows are cut into tiles of 16, which do not depend on each other. A group of blocks
 * takes some of the tiles through all the steps. Each of its blocks has 64 of the cells, and keeps
 * their weights on chip. For each tile of each step it
 *   1. receives the recurrence, which is P wide,
 *   2. multiplies that into its cells,
 *   3. works out the cells, with two rows and two cells to a thread,
 *   4. multiplies what they give into its part of the next recurrence, and
 *   5. sums its share of the group's parts.
 * A group with several tiles does 5 for the tile before, and so seldom waits for a message. */
#ifndef HERD_OPS_CUDA_LSTM_STEPS_CUH
#define HERD_OPS_CUDA_LSTM_STEPS_CUH

#include "ops/cuda/all_reduce.cuh"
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
    /* Row i of the thread's two, or -1 if the tile ends before it. */
    HERD_DEVICE int row(herd_visit at, int i) const {
        int within = at.tile * HERD_TILE_ROWS + 2 * warp() + i;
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

#endif
