/* CUDA ops: the LSTM cell, and the truncation of its derivatives. */
#include "ops/cuda/reduce.cuh"

/* Units c .. c + 3 of row r. */
struct cells {
    herd_cell unit[4];
};

static HERD_DEVICE cells forward(const herd_mix &x, const herd_view &peepholes, int r, int c) {
    int units = peepholes.cols;
    herd_quad masks =
        x.cols > HERD_GATES * units ? herd_load(x, r, HERD_GATES * units) : HERD_QUAD(i, 1.0F);
    cells four;
    HERD_UNROLLED (k, 3) {
        herd_quad q = herd_load(peepholes, k, c);
        HERD_UNROLLED (i, 4) {
            four.unit[i].peephole[k] = q[i];
            four.unit[i].mask[k] = masks[k];
        }
    }
    HERD_UNROLLED (g, HERD_GATES) {
        herd_quad q = herd_load(x, r, g * units + c);
        HERD_UNROLLED (i, 4)
            four.unit[i].x[g] = q[i];
    }
    HERD_UNROLLED (i, 4)
        herd_cell_forward(&four.unit[i]);
    return four;
}

static HERD_DEVICE cells backward(const herd_lstm_inputs &in, int r, int c) {
    float repair[4][HERD_GATES];
    HERD_UNROLLED (g, HERD_GATES) {
        herd_quad repair_sign = in.repair_sign.v ? herd_load(in.repair_sign, g, c) : herd_quad{};
        HERD_UNROLLED (i, 4)
            repair[i][g] = in.repair[g] * repair_sign[i];
    }
    cells four = forward(in.x, in.peepholes, r, c);
    herd_quad dstate = herd_load(in.dy, r, c), doutput = herd_load(in.dy, r, in.peepholes.cols + c);
    HERD_UNROLLED (i, 4)
        herd_cell_backward(&four.unit[i], dstate[i], doutput[i], repair[i]);
    return four;
}

void herd_cuda_lstm(herd_gpu *gpu, const herd_lstm_op *args) {
    herd_each_quad(gpu, args->y.rows, args->peepholes.cols, [op = *args] __device__(int r, int c) {
        int units = op.peepholes.cols;
        cells four = forward(op.x, op.peepholes, r, c);
        herd_store(herd_part(op.y, 0, units), r, c, HERD_QUAD(i, four.unit[i].state));
        herd_store(herd_part(op.y, units, units), r, c, HERD_QUAD(i, four.unit[i].output));
    });
}

void herd_cuda_lstm_back(herd_gpu *gpu, const herd_lstm_back_op *args) {
    int units = args->in.peepholes.cols;
    herd_each_quad(gpu, args->dx.rows, units, [op = *args, units] __device__(int r, int c) {
        cells four = backward(op.in, r, c);
        HERD_UNROLLED (g, HERD_GATES)
            herd_store(herd_part(op.dx, g * units, units), r, c, HERD_QUAD(i, four.unit[i].dx[g]));
        if (c == 0) /* The masks, if any, have no derivative. */
            herd_store(op.dx, r, HERD_GATES * units, herd_quad{});
    });
}

void herd_cuda_lstm_learn(herd_gpu *gpu, const herd_lstm_learn_op *args) {
    herd_sum_columns<HERD_LSTM_SUMS>(
        gpu, args->in.x.rows, args->in.peepholes.cols,
        [in = args->in] __device__(int r, int c, herd_quad *sums) {
            cells four = backward(in, r, c);
            HERD_UNROLLED (k, HERD_LSTM_SUMS)
                sums[k] = sums[k] + HERD_QUAD(i, herd_cell_share(&four.unit[i], k));
        },
        [op = *args] __device__(int c, const float *totals) { herd_finish_lstm(&op, c, totals); });
}

void herd_cuda_truncate(herd_gpu *gpu, const herd_truncate_op *args) {
    herd_each_row(gpu, args->dy.rows, args->dy.cols, [op = *args] __device__(int r) {
        auto dy = herd_hold(op.dy, r);
        float squares = 0;
        HERD_OWN_QUADS (c, op.dy.cols) {
            herd_quad q = dy(c);
            squares += herd_dot(q, q);
        }
        int flags[HERD_ROW_TALLIES];
        float factor = herd_truncation(&op, r, herd_block_sum(squares), flags);
        HERD_OWN_QUADS (c, op.dy.cols)
            herd_store(op.dx, r, c, factor * dy(c));
        HERD_UNROLLED (k, HERD_ROW_TALLIES)
            if (threadIdx.x == 0 && op.tally.v && flags[k])
                atomicAdd((int *)op.tally.v + k, 1);
    });
}

void herd_cuda_take_tally(herd_gpu *gpu, const herd_take_tally_op *args) {
    herd_each(gpu, args->tally.cols,
              [op = *args] __device__(int c) { herd_take_one_tally(&op, c); });
}
