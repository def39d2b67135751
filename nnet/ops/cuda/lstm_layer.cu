/* CUDA ops: a projected LSTM layer, as one persistent kernel in each direction. lstm_steps.cuh has
 * its loop. Products that the next step does not wait for are left to cuBLASLt. */
#include "ops/cuda/lstm_steps.cuh"
#include "ops/cuda/reduce.cuh"

/* N blocks of columns of a 16-bit matrix, as words of two. The host works out where each starts, so
 * that an address takes one instruction; with less care addresses cost more than the cells do. */
template <int N> struct column_blocks {
    unsigned *first[N];
    unsigned stride;

    column_blocks() = default;
    /* Row r of the layer is row r - row of m. */
    column_blocks(const herd_view &m, int width, int row = 0) : stride(m.stride / 2) {
        for (int k = 0; k < N; k++)
            first[k] = (unsigned *)herd_element(m, -row, k * width);
    }
    /* The thread's two cells. */
    HERD_DEVICE unsigned &operator()(int r, int k = 0) const {
        return first[k][r * stride + (blockIdx.x * HERD_WARP + herd_lstm_steps::lane())];
    }
};

struct cell_inputs {
    column_blocks<HERD_GATE_C> gates;
    column_blocks<1> state, masks;
    unsigned first_state, states, masked_rows;
    float scale;
};

static cell_inputs inputs_of(const herd_mix &x, int cells) {
    cell_inputs in = {};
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

static HERD_DEVICE float of_pair(float2 pair, int j) {
    return j ? pair.y : pair.x;
}

/* One row of a thread's two cells, as it is stored. */
template <int TYPE> struct stored_inputs {
    int row; /* -1 for none. */
    unsigned x[HERD_GATES];
    uint2 masks;

    HERD_DEVICE void fetch(const cell_inputs &in, int r) {
        row = r;
        HERD_UNROLLED (g, HERD_GATE_C)
            x[g] = r >= 0 ? in.gates(r, g) : 0;
        x[HERD_GATE_C] = r - in.first_state < in.states ? in.state(r) : 0;
        masks = r < in.masked_rows ? *(const uint2 *)&in.masks.first[0][r * in.masks.stride]
                                   : herd_pack<TYPE>(HERD_QUAD(i, 1.0F));
    }
    HERD_DEVICE herd_cell forward(const cell_inputs &in, const float2 *peepholes, int j) const {
        herd_cell u;
        HERD_UNROLLED (g, HERD_GATES)
            u.x[g] = of_pair(herd_unpack(TYPE, x[g]), j);
        u.x[HERD_GATE_C] *= in.scale;
        HERD_UNROLLED (k, 3) {
            u.peephole[k] = of_pair(peepholes[k], j);
            u.mask[k] = herd_unpack<TYPE>(masks)[k];
        }
        herd_cell_forward(&u);
        return u;
    }
};

static HERD_DEVICE float2 own_floats(const herd_view &m, int r) {
    const float *at =
        herd_floats(m, r) + blockIdx.x * HERD_BLOCK_CELLS + 2 * herd_lstm_steps::lane();
    return make_float2(at[0], at[1]);
}

/* The block's gates lie side by side, so each is two slices. This is where a slice starts among
 * the layer's. */
static HERD_DEVICE int gate_column(int slice, int cells) {
    return slice / 2 * cells + blockIdx.x * HERD_BLOCK_CELLS + slice % 2 * HERD_SLICE;
}

/* What product_in left for row i of a thread's cells, in one quarter of the columns. */
static HERD_DEVICE float2 own_sums(const herd_step_memory &shared, int i, int quarter) {
    return *(const float2 *)&shared.sums[2 * herd_lstm_steps::warp() + i]
                                        [quarter * HERD_BLOCK_CELLS + 2 * herd_lstm_steps::lane()];
}

static HERD_DEVICE unsigned &own_outgoing(herd_step_memory &shared, int i, int quarter) {
    return *(unsigned *)&shared.outgoing
                .v[2 * herd_lstm_steps::warp() + i]
                  [quarter * HERD_BLOCK_CELLS + 2 * herd_lstm_steps::lane()];
}

struct forward_args {
    herd_lstm_steps steps;
    cell_inputs x;
    column_blocks<2> y;
    herd_view peepholes, bias;
    herd_lstm_recurrence link;
};

template <int TYPE> struct forward_pass {
    enum { MESSAGES = 4 };
    using args = forward_args;
    using memory = herd_step_memory;

    const args &op;
    memory &shared;
    herd_weight_slice recurrent[HERD_STEP_SLICES], projection[2];
    float2 peepholes[3];
    uint2 bias = {};
    stored_inputs<TYPE> inputs[2];

    HERD_DEVICE forward_pass(const args &op, memory &shared) : op(op), shared(shared) {
        int warp = op.steps.warp(), col = threadIdx.x / 4 * 4;
        HERD_UNROLLED (s, HERD_STEP_SLICES)
            recurrent[s] = herd_load_slice(op.link.recurrent, s * HERD_SLICE,
                                           gate_column(warp, op.peepholes.cols));
        HERD_UNROLLED (s, 2)
            projection[s] =
                herd_load_slice(op.link.projection, gate_column(s, 0), warp * HERD_SLICE);
        HERD_UNROLLED (k, 3)
            peepholes[k] = own_floats(op.peepholes, k);
        if (op.bias.v && blockIdx.x == 0 && col < op.steps.width)
            bias = ((const uint2 *)op.bias.v)[col / 4];
    }
    HERD_DEVICE void fetch(herd_visit at) {
        HERD_UNROLLED (i, 2)
            inputs[i].fetch(op.x, op.steps.row(at, i));
    }
    HERD_DEVICE herd_warp_product<TYPE> product_in(herd_visit, const herd_messages<MESSAGES> &) {
        herd_warp_product<TYPE> product;
        HERD_UNROLLED (s, HERD_STEP_SLICES / 2)
            product.add(shared.received, s, recurrent[s]);
        if (op.steps.width > HERD_STEP_COLS / 2)
            HERD_UNROLLED (s, HERD_STEP_SLICES / 2)
                product.add(shared.received, HERD_STEP_SLICES / 2 + s,
                            recurrent[HERD_STEP_SLICES / 2 + s]);
        return product;
    }
    HERD_DEVICE void cells(herd_visit) {
        unsigned states[2], outputs[2];
        HERD_UNROLLED (i, 2) {
            HERD_UNROLLED (g, HERD_GATE_C) {
                float2 x = herd_unpack(TYPE, inputs[i].x[g]), sum = own_sums(shared, i, g);
                inputs[i].x[g] =
                    herd_pack(TYPE, x.x + op.link.scale * sum.x, x.y + op.link.scale * sum.y);
            }
            herd_cell u = inputs[i].forward(op.x, peepholes, 0);
            herd_cell v = inputs[i].forward(op.x, peepholes, 1);
            states[i] = herd_pack(TYPE, u.state, v.state);
            outputs[i] = herd_pack(TYPE, u.output, v.output);
        }
        HERD_UNROLLED (i, 2) {
            int r = inputs[i].row;
            own_outgoing(shared, i, 0) = outputs[i];
            if (r < 0)
                continue;
            HERD_UNROLLED (g, HERD_GATE_C)
                op.x.gates(r, g) = inputs[i].x[g];
            op.y(r, 0) = states[i];
            op.y(r, 1) = outputs[i];
        }
    }
    HERD_DEVICE herd_warp_product<TYPE> product_out() {
        herd_warp_product<TYPE> product(herd_unpack<TYPE>(bias));
        HERD_UNROLLED (s, 2)
            product.add(shared.outgoing, s, projection[s]);
        return product;
    }
    HERD_DEVICE void finish() {}
};

struct backward_args {
    herd_lstm_steps steps;
    cell_inputs x;
    column_blocks<HERD_GATES> dx;
    column_blocks<1> doutput, later_dstate, truncated;
    herd_lstm_layer_back_op layer;
    float *sums; /* [group][HERD_LSTM_SUMS][cell] */
    unsigned *counters;
};

struct backward_memory : herd_step_memory {
    union {
        uint4 projection[2][2][2][HERD_BLOCK]; /* For which the registers have no room. */
        float2 of_warps[HERD_LSTM_SUMS][HERD_BLOCK_WARPS][HERD_WARP];
    };
    float2 repair[HERD_GATES][HERD_WARP];
};

/* It sends the recurrence's derivative as it comes, with the squares of the state's. Each block
 * then works out the truncation for itself, and applies it after product_in. */
template <int TYPE> struct backward_pass {
    enum { MESSAGES = 5, TALLY = 4 };
    using args = backward_args;
    using memory = backward_memory;

    const args &op;
    memory &shared;
    herd_weight_slice recurrent[HERD_STEP_SLICES];
    float2 peepholes[3], sums[HERD_LSTM_SUMS] = {};
    stored_inputs<TYPE> inputs[2];
    unsigned dstates[2], doutputs[2];
    float scale = 1, inverse = 1; /* The loss scale. */
    float factor;                 /* The truncation of the thread's row lane % 2. */
    unsigned boundaries = 0;      /* A bit for each of the warp's rows, for 16 visits. */
    unsigned visits = 0, peak = 0;
    unsigned duties =
        0; /* The block stores message i if bit i is set, and counts if bit TALLY is. */

    HERD_DEVICE int cell_count() const {
        return op.layer.doutput.cols;
    }
    HERD_DEVICE backward_pass(const args &op, memory &shared) : op(op), shared(shared) {
        const herd_lstm_recurrence &link = op.layer.recurrence;
        const herd_lstm_inputs &in = op.layer.learn.in;
        int warp = op.steps.warp();
        HERD_UNROLLED (s, 2) {
            herd_weight_slice slice = herd_load_transposed_slice(
                link.projection, gate_column(warp % 2, 0), (warp / 2 * 2 + s) * HERD_SLICE);
            HERD_UNROLLED (k, 4)
                shared.projection[s][k / 2][k % 2][threadIdx.x] = slice.fragments[k / 2][k % 2];
        }
        HERD_UNROLLED (s, HERD_STEP_SLICES)
            recurrent[s] = herd_load_transposed_slice(link.recurrent, warp * HERD_SLICE,
                                                      gate_column(s, cell_count()));
        HERD_UNROLLED (k, 3)
            peepholes[k] = own_floats(in.peepholes, k);
        HERD_UNROLLED (i, TALLY + 1)
            duties |= (i % gridDim.x == blockIdx.x) << i;
        if (warp < HERD_GATES) {
            float2 sign = own_floats(in.repair_sign, warp);
            shared.repair[warp][op.steps.lane()] =
                make_float2(in.repair[warp] * sign.x, in.repair[warp] * sign.y);
        }
        if (TYPE == HERD_F16 && op.layer.dx.loss_scale) {
            scale = op.layer.dx.loss_scale->scale;
            inverse = op.layer.dx.loss_scale->inverse;
        }
    }
    HERD_DEVICE void fetch(herd_visit at) {
        HERD_UNROLLED (i, 2) {
            int r = op.steps.row(at, i);
            inputs[i].fetch(op.x, r);
            doutputs[i] = r >= 0 ? op.doutput(r) : 0;
            dstates[i] = r >= 0 && at.step ? op.later_dstate(r) : 0;
        }
    }

    /* Finding a boundary takes several divisions, so the lanes look ahead together. */
    HERD_DEVICE bool is_at_boundary(herd_visit at) {
        int lane = op.steps.lane(), position = visits++ % (HERD_WARP / 2);
        if (position == 0) {
#pragma unroll 1
            for (int ahead = 0; ahead < lane / 2; ahead++)
                at = op.steps.after(at);
            int r = at.step ? op.steps.row(at, lane % 2) - herd_first_truncated_row(&op.layer) : -1;
            boundaries = __ballot_sync(~0U, r >= 0 && herd_at_boundary(&op.layer.truncation, r));
        }
        return boundaries >> (2 * position + lane % 2) & 1;
    }
    /* Sums two numbers over a warp. The even lanes get the first sum, and the odd the second. */
    static HERD_DEVICE float sum_both(const float *terms) {
        bool odd = threadIdx.x % 2;
        float sum =
            (odd ? terms[1] : terms[0]) + __shfl_xor_sync(~0U, odd ? terms[0] : terms[1], 1);
        HERD_UNROLLED (k, 4)
            sum += __shfl_xor_sync(~0U, sum, 2 << k);
        return sum;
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
        bool is_truncated = at.step && (lane % 2 ? inputs[1].row : inputs[0].row) >= 0;
        factor =
            herd_truncation(&op.layer.truncation, is_at_boundary(at), sum_both(squares), flags);
        factor = is_truncated ? factor : 0;
        if (duties >> TALLY & 1) {
            unsigned set = 0;
            HERD_UNROLLED (k, HERD_ROW_TALLIES)
                set |= flags[k] << k;
            if (is_truncated && set >> lane / 2 & 1)
                atomicAdd((int *)op.layer.truncation.tally.v + lane / 2, 1);
        }
        HERD_UNROLLED (i, 4) {
            if (!(duties >> i & 1))
                continue;
            herd_quad q = __shfl_sync(~0U, factor, i / 2) * herd_unpack<TYPE>(received[i]);
            unsigned col = op.steps.received_col(i);
            int r = inputs[i / 2].row;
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
            int r = inputs[i].row;
            float kept = __shfl_sync(~0U, factor, i), dx[HERD_GATES][2];
            HERD_UNROLLED (j, 2) {
                float recurring = 0, repair[HERD_GATES];
                HERD_UNROLLED (quarter, 4)
                    recurring += of_pair(own_sums(shared, i, quarter), j);
                HERD_UNROLLED (g, HERD_GATES)
                    repair[g] = of_pair(shared.repair[g][op.steps.lane()], j);
                herd_cell u = inputs[i].forward(op.x, peepholes, j);
                herd_cell_backward(
                    &u, inverse * kept * of_pair(herd_unpack(TYPE, dstates[i]), j),
                    inverse * (of_pair(herd_unpack(TYPE, doutputs[i]), j) + kept * recurring),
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
                    own_outgoing(shared, i, g) = pair;
                if (r >= 0)
                    op.dx(r, g) = pair;
            }
        }
        unsigned sum = __float_as_uint(sum_both(squares)), second = __shfl_sync(~0U, sum, 1);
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

bool herd_cuda_fits_lstm_layer(const herd_dev *dev, int cells, int width) {
    const herd_gpu *gpu = (const herd_gpu *)dev;
    return gpu->kernel_arch >= HERD_AMPERE && herd_dev_type(dev) != HERD_F32 &&
           cells % HERD_BLOCK_CELLS == 0 &&
           cells / HERD_BLOCK_CELLS <= HERD_MIN(HERD_LARGEST_GROUP, gpu->processors) &&
           width % HERD_SLICE == 0 && width <= HERD_STEP_COLS;
}

/* A block fills a multiprocessor. The groups are the fewest that give none a tile more. */
static dim3 grid_for(const herd_gpu *gpu, const herd_lstm_recurrence &link, int rows) {
    unsigned blocks = link.projection.rows / HERD_BLOCK_CELLS;
    unsigned tiles = herd_blocks(HERD_MIN(abs(link.delay), rows), HERD_TILE_ROWS);
    return dim3(blocks, herd_blocks(tiles, herd_blocks(tiles, gpu->processors / blocks)));
}

/* The steps of a pass in which row r - delay comes before row r. It clears their messages. */
static herd_lstm_steps steps_for(herd_gpu *gpu, int rows, int delay, int width) {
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
static void launch(herd_gpu *gpu, dim3 grid, int type, const typename Pass<HERD_F16>::args &args) {
    auto kernel =
        type == HERD_F16 ? herd_lstm_kernel<HERD_F16, Pass> : herd_lstm_kernel<HERD_BF16, Pass>;
    cudaLaunchAttribute together = {};
    together.id = cudaLaunchAttributeCooperative;
    together.val.cooperative = 1;
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = HERD_BLOCK;
    config.dynamicSmemBytes = sizeof(typename Pass<HERD_F16>::memory);
    config.stream = gpu->stream;
    config.attrs = &together;
    config.numAttrs = 1;
    if (herd_error(gpu->dev.cx))
        return;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         (int)config.dynamicSmemBytes);
    cudaLaunchKernelEx(&config, kernel, args);
}

/* The kernel needs only the columns of the projection that recur. */
static herd_lstm_recurrence narrowed(herd_lstm_recurrence link) {
    link.projection = herd_cols(link.projection, 0, link.recurrent.rows);
    return link;
}

void herd_cuda_lstm_layer(herd_gpu *gpu, const herd_lstm_layer_op *op) {
    const herd_lstm_recurrence &link = op->recurrence;
    int rows = op->gates.rows, cells = link.projection.rows;
    if (!rows)
        return;
    dim3 grid = grid_for(gpu, link, rows);
    launch<forward_pass>(gpu, grid, op->gates.type,
                         {steps_for(gpu, rows, link.delay, link.recurrent.rows),
                          inputs_of(op->cell.x, cells),
                          {op->cell.y, cells},
                          op->cell.peepholes,
                          op->bias,
                          narrowed(link)});
    herd_gemm_op product = {};
    product.c = op->projected;
    product.a = herd_cols(op->cell.y, cells, cells);
    product.b = link.projection;
    product.bias = op->bias;
    product.scale = 1;
    herd_cuda_gemm(gpu, &product);
}

void herd_cuda_lstm_layer_back(herd_gpu *gpu, const herd_lstm_layer_back_op *op) {
    const herd_lstm_recurrence &link = op->recurrence;
    int rows = op->dx.rows, cells = link.projection.rows;
    if (!rows)
        return;
    dim3 grid = grid_for(gpu, link, rows);
    backward_args args = {
        steps_for(gpu, rows, -link.delay, link.recurrent.rows),
        inputs_of(op->learn.in.x, cells),
        {op->dx, cells},
        {op->doutput, 0},
        {herd_cols(op->dx, HERD_GATE_C * cells, cells), 0, -link.delay},
        {herd_cols(op->truncation.dx, cells, link.recurrent.rows), 0, herd_first_truncated_row(op)},
        *op,
        (float *)herd_cuda_workspace(gpu, sizeof(float) * grid.y * HERD_LSTM_SUMS * cells),
        herd_cuda_counters(gpu, grid.x)};
    args.layer.recurrence = narrowed(link);
    herd_gemm_op product = {};
    product.c = op->doutput;
    product.a = op->dprojected;
    product.b = link.projection;
    product.scale = 1;
    product.b_transposed = true;
    herd_cuda_gemm(gpu, &product);
    launch<backward_pass>(gpu, grid, op->dx.type, args);
}
