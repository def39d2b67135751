/* CUDA op: the forward pass of a projected LSTM layer, as one persistent kernel. The kernel keeps
 * the recurrence to itself, and cuBLASLt then does the whole projection for all frames at once. */
#include "ops/cuda/lstm_cells.cuh"

struct forward_args {
    herd_lstm_steps steps;
    herd_cell_inputs x;
    herd_column_blocks<2> y;
    herd_view peepholes, bias, gate_biases; /* The last has a row for each gate. */
    herd_lstm_recurrence link;
};

template <int TYPE> struct forward_pass {
    enum { MESSAGES = 4 };
    using args = forward_args;
    struct memory : herd_step_memory {
        herd_staged_inputs<TYPE, HERD_GATES> inputs;
    };

    const args &op;
    memory &shared;
    herd_weight_slice recurrent[HERD_STEP_SLICES], projection[2];
    float2 peepholes[3];
    float2 gate_biases[HERD_GATE_C];
    herd_quad bias = {};
    int row;

    HERD_DEVICE forward_pass(const args &op, memory &shared) : op(op), shared(shared) {
        int warp = op.steps.warp(), col = threadIdx.x / 4 * 4;
        HERD_UNROLLED (s, HERD_STEP_SLICES)
            recurrent[s] = herd_load_slice(op.link.recurrent, s * HERD_SLICE,
                                           herd_gate_column(warp, op.peepholes.cols));
        HERD_UNROLLED (s, 2)
            projection[s] =
                herd_load_slice(op.link.projection, herd_gate_column(s, 0), warp * HERD_SLICE);
        HERD_UNROLLED (k, 3)
            peepholes[k] = herd_own_floats(op.peepholes, k);
        HERD_UNROLLED (g, HERD_GATE_C)
            gate_biases[g] = op.gate_biases.v ? herd_own_floats(op.gate_biases, g) : float2{};
        if (op.bias.v && blockIdx.x == 0 && col < op.steps.width)
            bias = herd_load(op.bias, 0, col);
        shared.inputs.open_masks();
    }
    HERD_DEVICE void fetch(herd_visit at) {
        row = op.steps.row(at);
        shared.inputs.fetch(op.x, row);
        /* The gates of the next step are seldom in the L2 cache, and a visit is short. */
        unsigned gate = threadIdx.x % (HERD_WARP / 2), next = row + op.link.delay;
        if (gate < HERD_GATE_C && row >= 0 && next < op.steps.rows)
            asm volatile("prefetch.global.L2 [%0];"
                         :
                         : "l"(op.x.gates.at(next, gate * op.x.gate_words)));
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
        unsigned gates[2][HERD_GATE_C], states[2], outputs[2];
        HERD_UNROLLED (i, 2) {
            float2 rounded[HERD_GATE_C]; /* As the backward pass will find them. */
            HERD_UNROLLED (g, HERD_GATE_C) {
                float2 x = shared.inputs.own(i, g), sum = herd_own_sums(shared, i, g);
                gates[i][g] = herd_pack(TYPE, x.x + gate_biases[g].x + op.link.scale * sum.x,
                                        x.y + gate_biases[g].y + op.link.scale * sum.y);
                rounded[g] = herd_unpack(TYPE, gates[i][g]);
            }
            herd_cell u = shared.inputs.forward(i, 0, rounded, peepholes, op.x.scale);
            herd_cell v = shared.inputs.forward(i, 1, rounded, peepholes, op.x.scale);
            states[i] = herd_pack(TYPE, u.state, v.state);
            outputs[i] = herd_pack(TYPE, u.output, v.output);
        }
        HERD_UNROLLED (i, 2) {
            int r = herd_of_row(row, i);
            herd_own_outgoing(shared, i, 0) = outputs[i];
            if (r < 0)
                continue;
            HERD_UNROLLED (g, HERD_GATE_C)
                op.x.gates(r, g) = gates[i][g];
            op.y(r, 0) = states[i];
            op.y(r, 1) = outputs[i];
        }
    }
    HERD_DEVICE herd_warp_product<TYPE> product_out() {
        herd_warp_product<TYPE> product(bias);
        HERD_UNROLLED (s, 2)
            product.add(shared.outgoing, s, projection[s]);
        return product;
    }
    HERD_DEVICE void finish() {}
};

bool herd_cuda_fits_lstm_layer(const herd_dev *dev, int cells, int width) {
    const herd_gpu *gpu = (const herd_gpu *)dev;
    return gpu->kernel_arch >= HERD_AMPERE && herd_dev_type(dev) != HERD_F32 &&
           cells % HERD_BLOCK_CELLS == 0 &&
           cells / HERD_BLOCK_CELLS <= HERD_MIN(HERD_LARGEST_GROUP, gpu->processors) &&
           width % HERD_SLICE == 0 && width <= HERD_STEP_COLS;
}

/* cuBLASLt takes a bias only in the result's type. What that rounds away is put in the result's
 * rows, and added too. */
static void split_bias(herd_gpu *gpu, const herd_view &bias, herd_gemm_op *product) {
    herd_view rest = product->add = product->c;
    herd_view rounded = herd_rows(rest, 0, 1);
    rounded.v = herd_cuda_workspace(gpu, (size_t)rest.stride * herd_type_size(rest.type));
    rounded.pad_cols = 0;
    product->bias = rounded;
    herd_each_quad(gpu, rest.rows, rest.cols, [bias, rest, rounded] __device__(int r, int c) {
        herd_quad exact = herd_load(bias, 0, c);
        herd_quad kept = rest.type == HERD_F16
                             ? herd_unpack<HERD_F16>(herd_pack<HERD_F16>(exact))
                             : herd_unpack<HERD_BF16>(herd_pack<HERD_BF16>(exact));
        herd_store(rest, r, c, exact - kept);
        if (r == 0)
            herd_store(rounded, 0, c, kept);
    });
}

void herd_cuda_lstm_layer(herd_gpu *gpu, const herd_lstm_layer_op *op) {
    const herd_lstm_recurrence &link = op->recurrence;
    int rows = op->gates.rows, cells = link.projection.rows;
    if (!rows)
        return;
    int outputs = link.projection.cols;
    herd_view bias = herd_cols(op->bias, 0, outputs), gate_biases = {};
    if (op->bias.cols > outputs) {
        gate_biases = herd_cols(op->bias, outputs, cells);
        gate_biases.stride = cells;
    }
    dim3 grid = herd_lstm_grid(gpu, link, rows);
    herd_launch_steps<forward_pass>(
        gpu, grid, op->gates.type,
        {herd_lstm_steps_for(gpu, rows, link.delay, link.recurrent.rows),
         herd_cell_inputs_of(op->cell.x, cells),
         {op->cell.y, cells},
         op->cell.peepholes,
         bias,
         gate_biases,
         herd_narrowed(link)});
    herd_gemm_op product = {};
    product.c = op->projected;
    product.a = herd_cols(op->cell.y, cells, cells);
    product.b = link.projection;
    if (op->bias.v)
        split_bias(gpu, bias, &product);
    product.scale = 1;
    herd_cuda_gemm(gpu, &product);
}
