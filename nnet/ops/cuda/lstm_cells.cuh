/* Where a thread of lstm_steps.cuh finds its two cells, in global and in shared memory. */
#ifndef HERD_OPS_CUDA_LSTM_CELLS_CUH
#define HERD_OPS_CUDA_LSTM_CELLS_CUH

#include "ops/cuda/lstm_steps.cuh"

/* N blocks of columns of a 16-bit matrix, as words of two. The host works out where each starts, so
 * that an address takes one instruction; with less care addresses cost more than the cells do. */
template <int N> struct herd_column_blocks {
    unsigned *first[N];
    unsigned stride;

    herd_column_blocks() = default;
    /* Row r of the layer is row r - row of m. */
    herd_column_blocks(const herd_view &m, int width, int row = 0) : stride(m.stride / 2) {
        for (int k = 0; k < N; k++)
            first[k] = (unsigned *)herd_element(m, -row, k * width);
    }
    /* A word among those of the block's cells. */
    HERD_DEVICE unsigned *at(int r, unsigned word, int k = 0) const {
        return first[k] + (r * stride + (blockIdx.x * HERD_WARP + word));
    }
    /* The thread's two cells. */
    HERD_DEVICE unsigned &operator()(int r, int k = 0) const {
        return *at(r, herd_lstm_steps::lane(), k);
    }
};

struct herd_cell_inputs {
    herd_column_blocks<HERD_GATE_C> gates;
    herd_column_blocks<1> state, masks;
    unsigned gate_words, first_state, states, masked_rows;
    float scale;
};

static inline herd_cell_inputs herd_cell_inputs_of(const herd_mix &x, int cells) {
    herd_cell_inputs in = {};
    in.gate_words = cells / 2;
    for (const herd_term *term = x.terms; term < x.terms + x.count; term++)
        if (term->col == 0) {
            in.gates = {term->src, cells};
        } else if (term->col < HERD_GATES * cells) {
            in.state = {term->src, 0, term->row};
            in.first_state = term->row;
            in.states = term->rows;
            in.scale = term->scale;
        } else {
            in.masks = {term->src, 0};
            in.masked_rows = term->rows;
        }
    return in;
}

HERD_DEVICE float herd_of_pair(float2 pair, int j) {
    return j ? pair.y : pair.x;
}

/* A tile's inputs in shared memory: N blocks of the block's cells, of which the gates and the state
 * come first. They are copied there a visit ahead, because a load into a register would make the
 * messages wait for it. Each half of a warp copies one of the warp's rows. */
template <int TYPE, int N> struct __align__(16) herd_staged_inputs {
    unsigned pairs[HERD_TILE_ROWS][N][HERD_WARP];
    uint4 masks[HERD_TILE_ROWS];

    static HERD_DEVICE unsigned copied_row() {
        return threadIdx.x / (HERD_WARP / 2);
    }
    /* Copies block k from row r, or zeros. Eight lanes do it. */
    HERD_DEVICE void fetch_block(int k, const herd_column_blocks<1> &from, int r, bool present) {
        unsigned word = threadIdx.x % 8 * 4;
        if (threadIdx.x / 8 % 2 == k % 2)
            herd_start_copy(&pairs[copied_row()][k][word], from.at(r, word), present);
    }
    /* Row r is -1 beyond the tile's end. */
    HERD_DEVICE void fetch(const herd_cell_inputs &in, int r) {
        unsigned word = threadIdx.x % 8 * 4, odd = threadIdx.x / 8 % 2;
        HERD_UNROLLED (k, 2)
            herd_start_copy(&pairs[copied_row()][2 * k + odd][word],
                            in.gates.at(r, word + odd * in.gate_words, 2 * k), r >= 0);
        fetch_block(HERD_GATE_C, in.state, r, r - in.first_state < in.states);
        if (r < in.masked_rows && threadIdx.x % (HERD_WARP / 2) == 0)
            herd_start_copy(masks + copied_row(), in.masks.first[0] + r * in.masks.stride);
    }
    /* Call it first, so that a layer without masks finds ones. */
    HERD_DEVICE void open_masks() {
        uint2 ones = herd_pack<TYPE>(HERD_QUAD(i, 1.0F));
        if (threadIdx.x % (HERD_WARP / 2) == 0)
            masks[copied_row()] = make_uint4(ones.x, ones.y, 0, 0);
    }

    /* Block k of the thread's two cells, in its row i. */
    HERD_DEVICE float2 own(int i, int k) const {
        return herd_unpack(TYPE,
                           pairs[2 * herd_lstm_steps::warp() + i][k][herd_lstm_steps::lane()]);
    }
    /* Cell j of row i after the forward pass, from these gates. */
    HERD_DEVICE herd_cell forward(int i, int j, const float2 *gates, const float2 *peepholes,
                                  float scale) const {
        herd_cell u;
        herd_quad mask = herd_unpack<TYPE>(*(const uint2 *)&masks[2 * herd_lstm_steps::warp() + i]);
        HERD_UNROLLED (g, HERD_GATE_C)
            u.x[g] = herd_of_pair(gates[g], j);
        u.x[HERD_GATE_C] = scale * herd_of_pair(own(i, HERD_GATE_C), j);
        HERD_UNROLLED (k, 3) {
            u.peephole[k] = herd_of_pair(peepholes[k], j);
            u.mask[k] = mask[k];
        }
        herd_cell_forward(&u);
        return u;
    }
};

/* What the half of the warp that has row i holds. */
template <class T> HERD_DEVICE T herd_of_row(T value, int i) {
    return __shfl_sync(~0U, value, i * HERD_WARP / 2);
}

HERD_DEVICE float2 herd_own_floats(const herd_view &m, int r) {
    const float *at =
        herd_floats(m, r) + blockIdx.x * HERD_BLOCK_CELLS + 2 * herd_lstm_steps::lane();
    return make_float2(at[0], at[1]);
}

/* The block's gates lie side by side, so each is two slices. This is where a slice starts among
 * the layer's. */
HERD_DEVICE int herd_gate_column(int slice, int cells) {
    return slice / 2 * cells + blockIdx.x * HERD_BLOCK_CELLS + slice % 2 * HERD_SLICE;
}

/* What product_in left for row i of a thread's cells, in one quarter of the columns. */
HERD_DEVICE float2 herd_own_sums(const herd_step_memory &shared, int i, int quarter) {
    return *(const float2 *)&shared.sums[2 * herd_lstm_steps::warp() + i]
                                        [quarter * HERD_BLOCK_CELLS + 2 * herd_lstm_steps::lane()];
}

HERD_DEVICE unsigned &herd_own_outgoing(herd_step_memory &shared, int i, int quarter) {
    return *(unsigned *)&shared.outgoing
                .v[2 * herd_lstm_steps::warp() + i]
                  [quarter * HERD_BLOCK_CELLS + 2 * herd_lstm_steps::lane()];
}

/* The kernel needs only the columns of the projection that recur. */
static inline herd_lstm_recurrence herd_narrowed(herd_lstm_recurrence link) {
    link.projection = herd_cols(link.projection, 0, link.recurrent.rows);
    return link;
}

#endif
