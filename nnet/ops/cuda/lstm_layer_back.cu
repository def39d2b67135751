/* CUDA op: the backward pass of a projected LSTM layer. cuBLASLt takes the derivative from outside
 * through the projection for all frames at once, and one persistent kernel does the rest. */
#include "ops/cuda/lstm_cells.cuh"
#include "ops/cuda/reduce.cuh"

struct backward_args {
    herd_lstm_steps steps;
    herd_cell_inputs x;
    herd_column_blocks<HERD_GATES> dx;
    herd_column_blocks<1> doutput, later_dstate, truncated;
    herd_lstm_layer_back_op layer;
    float *sums; /* [group][HERD_LSTM_SUMS][cell] */
    unsigned *counters;
};

enum { DOUTPUT = HERD_GATES, DSTATE, STAGED_BLOCKS };

template <int TYPE> struct backward_memory : herd_step_memory {
    herd_staged_inputs<TYPE, STAGED_BLOCKS> inputs;
    union {
        uint4 projection[2][2][2][HERD_BLOCK]; /* For which the registers have no room. */
        float2 of_warps[HERD_LSTM_SUMS][HERD_BLOCK_WARPS][HERD_WARP];
    };
    float2 repair[HERD_GATES][HERD_WARP];
};

/* It sends the recurrence's derivative as it comes, with the squares of the state's. Each block
 * then works out the truncation for itself, and applies it after product_in. */
template <int TYPE> struct backward_pass {
    enum { MESSAGES = 5, TALLY = 4, HALF = HERD_WARP / 2 };
    using args = backward_args;
    using memory = backward_memory<TYPE>;

    const args &op;
    memory &shared;
    herd_weight_slice recurrent[HERD_STEP_SLICES];
    float2 peepholes[3], sums[HERD_LSTM_SUMS] = {};
    int row;
    float scale = 1, inverse = 1; /* The loss scale. */
    float factor;                 /* The truncation of `row`. */
    unsigned boundaries = 0;      /* A bit for each of the warp's rows, for 16 visits. */
    unsigned visits = 0, peak = 0;
    /* The block stores message i if bit i is set, and keeps the tally if bit TALLY is. */
    unsigned duties = 0;

    HERD_DEVICE int cell_count() const {
        return op.layer.doutput.cols;
    }
    HERD_DEVICE backward_pass(const args &op, memory &shared) : op(op), shared(shared) {
        const herd_lstm_recurrence &link = op.layer.recurrence;
        const herd_lstm_inputs &in = op.layer.learn.in;
        int warp = op.steps.warp();
        HERD_UNROLLED (s, 2) {
            herd_weight_slice slice = herd_load_transposed_slice(
                link.projection, herd_gate_column(warp % 2, 0), (warp / 2 * 2 + s) * HERD_SLICE);
            HERD_UNROLLED (k, 4)
                shared.projection[s][k / 2][k % 2][threadIdx.x] = slice.fragments[k / 2][k % 2];
        }
        HERD_UNROLLED (s, HERD_STEP_SLICES)
            recurrent[s] = herd_load_transposed_slice(link.recurrent, warp * HERD_SLICE,
                                                      herd_gate_column(s, cell_count()));
        HERD_UNROLLED (k, 3)
            peepholes[k] = herd_own_floats(in.peepholes, k);
        HERD_UNROLLED (i, TALLY + 1)
            duties |= (i % gridDim.x == blockIdx.x) << i;
        if (warp < HERD_GATES) {
            float2 sign = herd_own_floats(in.repair_sign, warp);
            shared.repair[warp][op.steps.lane()] =
                make_float2(in.repair[warp] * sign.x, in.repair[warp] * sign.y);
        }
        shared.inputs.open_masks();
        if (TYPE == HERD_F16 && op.layer.dx.loss_scale) {
            scale = op.layer.dx.loss_scale->scale;
            inverse = op.layer.dx.loss_scale->inverse;
        }
    }
    HERD_DEVICE void fetch(herd_visit at) {
        row = op.steps.row(at);
        shared.inputs.fetch(op.x, row);
        shared.inputs.fetch_block(DOUTPUT, op.doutput, row, row >= 0);
        shared.inputs.fetch_block(DSTATE, op.later_dstate, row, row >= 0 && at.step);
    }

    /* Finding a boundary takes several divisions, so the lanes look ahead together. */
    HERD_DEVICE bool is_at_boundary(herd_visit at) {
        unsigned lane = op.steps.lane(), position = visits++ % HALF;
        if (position == 0) {
#pragma unroll 1
            for (int ahead = 0; ahead < lane % HALF; ahead++)
                at = op.steps.after(at);
            int r = at.step ? op.steps.row(at) - herd_first_truncated_row(&op.layer) : -1;
            boundaries = __ballot_sync(~0U, r >= 0 && herd_at_boundary(&op.layer.truncation, r));
        }
        return boundaries >> (lane / HALF * HALF + position) & 1;
    }
    /* Sums a number for each of the warp's rows. Each lane gets the sum for its `row`. */
    static HERD_DEVICE float sum_both(const float *terms) {
        bool upper = threadIdx.x / HALF % 2;
        float sum =
            (upper ? terms[1] : terms[0]) + herd_exchange(upper ? terms[0] : terms[1], HALF);
        return herd_warp_reduce<HALF>(sum, herd_plus());
    }
    HERD_DEVICE void truncate(herd_visit at, const herd_messages<MESSAGES> &received) {
        unsigned lane = op.steps.lane();
        float squares[2] = {};
        HERD_UNROLLED (i, 4) {
            herd_quad q = herd_unpack<TYPE>(received[i]);
            squares[i / 2] += herd_dot(q, q);
        }
        HERD_UNROLLED (i, 2) {
            float of_states = __uint_as_float(i ? received[4].y : received[4].x);
            squares[i] = inverse * inverse * squares[i] + (lane < gridDim.x ? of_states : 0);
        }
        int flags[HERD_ROW_TALLIES];
        bool is_truncated = at.step && row >= 0;
        factor =
            herd_truncation(&op.layer.truncation, is_at_boundary(at), sum_both(squares), flags);
        factor = is_truncated ? factor : 0;
        if (duties >> TALLY & 1) {
            unsigned set = 0;
            HERD_UNROLLED (k, HERD_ROW_TALLIES)
                set |= flags[k] << k;
            if (is_truncated && set >> lane % HALF & 1)
                atomicAdd((int *)op.layer.truncation.tally.v + lane % HALF, 1);
        }
        HERD_UNROLLED (i, 4) {
            if (!(duties >> i & 1))
                continue;
            herd_quad q = herd_of_row(factor, i / 2) * herd_unpack<TYPE>(received[i]);
            unsigned col = op.steps.received_col(i);
            int r = herd_of_row(row, i / 2);
            if (at.step && r >= 0 && col < op.steps.width)
                *(uint2 *)&op.truncated.first[0][r * op.truncated.stride + col / 2] =
                    make_uint2(pack_scaled(q[0], q[1]), pack_scaled(q[2], q[3]));
        }
    }
    HERD_DEVICE unsigned pack_scaled(float low, float high) {
        if (TYPE == HERD_F16)
            peak = max(peak, max(herd_magnitude(low), herd_magnitude(high)));
        return herd_pack(TYPE, low, high);
    }

    /* Each pair of warps takes a quarter of the depth. */
    HERD_DEVICE herd_warp_product<TYPE> product_in(herd_visit at,
                                                   const herd_messages<MESSAGES> &received) {
        truncate(at, received);
        herd_warp_product<TYPE> product;
        HERD_UNROLLED (s, 2) {
            herd_weight_slice slice;
            HERD_UNROLLED (k, 4)
                slice.fragments[k / 2][k % 2] = shared.projection[s][k / 2][k % 2][threadIdx.x];
            product.add(shared.received, op.steps.warp() / 2 * 2 + s, slice);
        }
        return product;
    }
    HERD_DEVICE void cells(herd_visit at) {
        float squares[2];
        HERD_UNROLLED (i, 2) {
            int r = herd_of_row(row, i);
            float2 gates[HERD_GATE_C];
            HERD_UNROLLED (g, HERD_GATE_C)
                gates[g] = shared.inputs.own(i, g);
            float kept = herd_of_row(factor, i), dx[HERD_GATES][2];
            HERD_UNROLLED (j, 2) {
                float recurring = 0, repair[HERD_GATES];
                HERD_UNROLLED (quarter, 4)
                    recurring += herd_of_pair(herd_own_sums(shared, i, quarter), j);
                HERD_UNROLLED (g, HERD_GATES)
                    repair[g] = herd_of_pair(shared.repair[g][op.steps.lane()], j);
                herd_cell u = shared.inputs.forward(i, j, gates, peepholes, op.x.scale);
                herd_cell_backward(
                    &u, inverse * kept * herd_of_pair(shared.inputs.own(i, DSTATE), j),
                    inverse * (herd_of_pair(shared.inputs.own(i, DOUTPUT), j) + kept * recurring),
                    repair);
                HERD_UNROLLED (k, HERD_LSTM_SUMS)
                    (j ? sums[k].y : sums[k].x) += (r >= 0 ? 1.0F : 0.0F) * herd_cell_share(&u, k);
                HERD_UNROLLED (g, HERD_GATES)
                    dx[g][j] = u.dx[g];
            }
            const float *dstate = dx[HERD_GATE_C];
            squares[i] = dstate[0] * dstate[0] + dstate[1] * dstate[1];
            HERD_UNROLLED (g, HERD_GATES) {
                unsigned pair = pack_scaled(scale * dx[g][0], scale * dx[g][1]);
                if (g < HERD_GATE_C)
                    herd_own_outgoing(shared, i, g) = pair;
                if (r >= 0)
                    op.dx(r, g) = pair;
            }
        }
        unsigned sum = __float_as_uint(sum_both(squares)), second = herd_of_row(sum, 1);
        if (op.steps.lane() == 0)
            op.steps.send_squares(at, make_uint2(sum, second));
    }
    HERD_DEVICE herd_warp_product<TYPE> product_out() {
        herd_warp_product<TYPE> product;
        HERD_UNROLLED (s, HERD_STEP_SLICES)
            product.add(shared.outgoing, s, recurrent[s]);
        return product;
    }

    /* Adds up the sums of the warps, and then in the last block to finish those of the groups. */
    HERD_DEVICE void finish() {
        enum { COUNT = HERD_LSTM_SUMS * HERD_BLOCK_CELLS };
        if (TYPE == HERD_F16 && op.layer.dx.loss_scale)
            herd_raise_peak(op.layer.dx.loss_scale, peak);
        HERD_UNROLLED (k, HERD_LSTM_SUMS)
            shared.of_warps[k][op.steps.warp()][op.steps.lane()] = sums[k];
        __syncthreads();
        float *of_groups = op.sums + (size_t)blockIdx.x * gridDim.y * COUNT;
        for (int n = threadIdx.x; n < COUNT; n += HERD_BLOCK) {
            float sum = 0;
            HERD_UNROLLED (w, HERD_BLOCK_WARPS)
                sum +=
                    ((const float *)shared.of_warps[n / HERD_BLOCK_CELLS][w])[n % HERD_BLOCK_CELLS];
            of_groups[blockIdx.y * COUNT + n] = sum;
        }
        if (!herd_is_last(op.counters + blockIdx.x, gridDim.y) || threadIdx.x >= HERD_BLOCK_CELLS)
            return;
        float totals[HERD_LSTM_SUMS] = {};
#pragma unroll 4
        for (int group = 0; group < gridDim.y; group++)
            HERD_UNROLLED (k, HERD_LSTM_SUMS)
                totals[k] += __ldcg(of_groups + group * COUNT + k * HERD_BLOCK_CELLS + threadIdx.x);
        herd_finish_lstm(&op.layer.learn, blockIdx.x * HERD_BLOCK_CELLS + threadIdx.x, totals);
    }
};

void herd_cuda_lstm_layer_back(herd_gpu *gpu, const herd_lstm_layer_back_op *op) {
    const herd_lstm_recurrence &link = op->recurrence;
    int rows = op->dx.rows, cells = link.projection.rows;
    if (!rows)
        return;
    dim3 grid = herd_lstm_grid(gpu, link, rows);
    backward_args args = {
        herd_lstm_steps_for(gpu, rows, -link.delay, link.recurrent.rows),
        herd_cell_inputs_of(op->learn.in.x, cells),
        {op->dx, cells},
        {op->doutput, 0},
        {herd_cols(op->dx, HERD_GATE_C * cells, cells), 0, -link.delay},
        {herd_cols(op->truncation.dx, cells, link.recurrent.rows), 0, herd_first_truncated_row(op)},
        *op,
        (float *)herd_cuda_workspace(gpu, sizeof(float) * grid.y * HERD_LSTM_SUMS * cells),
        herd_cuda_counters(gpu, grid.x)};
    args.layer.recurrence = herd_narrowed(link);
    herd_gemm_op product = {};
    product.c = op->doutput;
    product.a = op->dprojected;
    product.b = link.projection;
    product.scale = 1;
    product.b_transposed = true;
    herd_cuda_gemm(gpu, &product);
    herd_launch_steps<backward_pass>(gpu, grid, op->dx.type, args);
}
