/* CUDA ops: the LSTM cell, and the truncation of its derivatives. */
#include "ops/cuda/reduce.cuh"

/* Units c .. c + 3 of row r. */
struct cells {
    herd_cell unit[4];
};

/* Reads the inputs of units c .. c + 3. If they are simple, one term has the first four gates. */
template <int TYPE> struct cell_reader {
    struct fetched {
        typename herd_reader<TYPE>::fetched x[HERD_GATES];
        herd_quad masks;
    };
    const herd_mix &x;
    int units;
    herd_reader<TYPE> gates, state;
    herd_quad peepholes[3];

    HERD_DEVICE cell_reader(const herd_mix &x, const herd_view &weights, int c)
        : x(x), units(weights.cols), gates(x, c), state(x, HERD_GATE_C * units + c) {
        HERD_UNROLLED (k, 3)
            peepholes[k] = herd_load_floats(weights, k, c);
    }
    HERD_DEVICE fetched fetch(int r) const {
        fetched f;
        HERD_UNROLLED (g, HERD_GATES)
            f.x[g] = g == HERD_GATE_C ? state.fetch(r) : gates.fetch(r, g * units);
        bool masked = x.cols > HERD_GATES * units && r < x.rows;
        f.masks = masked ? herd_load(x, r, HERD_GATES * units) : HERD_QUAD(i, 1.0F);
        return f;
    }
    HERD_DEVICE cells forward(const fetched &f) const {
        cells four;
        HERD_UNROLLED (g, HERD_GATES) {
            herd_quad q = g == HERD_GATE_C ? state(f.x[g]) : gates(f.x[g]);
            HERD_UNROLLED (i, 4)
                four.unit[i].x[g] = q[i];
        }
        HERD_UNROLLED (i, 4) {
            HERD_UNROLLED (k, 3) {
                four.unit[i].peephole[k] = peepholes[k][i];
                four.unit[i].mask[k] = f.masks[k];
            }
            herd_cell_forward(&four.unit[i]);
        }
        return four;
    }
};

/* Likewise with the derivatives. */
template <int TYPE> struct derivative_reader {
    struct fetched {
        typename cell_reader<TYPE>::fetched x;
        typename herd_reader<TYPE, 2>::fetched dstate, doutput;
    };
    const herd_lstm_inputs &in;
    cell_reader<TYPE> x;
    herd_reader<TYPE, 2> dstate, doutput;
    herd_quad repair_signs[HERD_GATES];

    HERD_DEVICE derivative_reader(const herd_lstm_inputs &in, int c)
        : in(in), x(in.x, in.peepholes, c), dstate(in.dy, c), doutput(in.dy, x.units + c) {
        HERD_UNROLLED (g, HERD_GATES)
            repair_signs[g] =
                in.repair_sign.v ? herd_load_floats(in.repair_sign, g, c) : herd_quad{};
    }
    HERD_DEVICE fetched fetch(int r) const {
        return {x.fetch(r), dstate.fetch(r), doutput.fetch(r)};
    }
    HERD_DEVICE cells backward(const fetched &f) const {
        cells four = x.forward(f.x);
        herd_quad of_state = dstate(f.dstate), of_output = doutput(f.doutput);
        HERD_UNROLLED (i, 4) {
            float repair[HERD_GATES];
            HERD_UNROLLED (g, HERD_GATES)
                repair[g] = in.repair[g] * repair_signs[g][i];
            herd_cell_backward(&four.unit[i], of_state[i], of_output[i], repair);
        }
        return four;
    }
};

static bool is_simple(const herd_mix &x, int units, int type) {
    return units % 4 == 0 && herd_is_simple(x, type, 1, HERD_GATES * units) && x.count &&
           x.terms[0].col == 0 && x.terms[0].src.cols >= HERD_GATE_C * units;
}

static bool is_simple(const herd_lstm_inputs &in, int type) {
    return is_simple(in.x, in.peepholes.cols, type) && herd_is_simple(in.dy, type, 2);
}

/* Stores units c .. c + 3 of one block of a row. */
template <int TYPE>
static HERD_DEVICE void store_block(herd_writer<TYPE> &to, int r, int block, int units,
                                    herd_quad q) {
    if constexpr (TYPE == HERD_ANY_TYPE)
        herd_store(herd_part(to.m, block * units, units), r, to.c, q);
    else
        to.store(r, q, block * units);
}

template <int TYPE> static void lstm(herd_gpu *gpu, const herd_lstm_op *args) {
    herd_each_quad(gpu, args->y.rows, args->peepholes.cols, [op = *args] __device__(int r, int c) {
        cell_reader<TYPE> x(op.x, op.peepholes, c);
        herd_writer<TYPE> y(op.y, c);
        cells four = x.forward(x.fetch(r));
        store_block(y, r, 0, x.units, HERD_QUAD(i, four.unit[i].state));
        store_block(y, r, 1, x.units, HERD_QUAD(i, four.unit[i].output));
    });
}

void herd_cuda_lstm(herd_gpu *gpu, const herd_lstm_op *op) {
    int type = op->y.type;
    bool simple = is_simple(op->x, op->peepholes.cols, type) && herd_is_simple(op->y, type);
    HERD_FOR_TYPE(lstm, type, simple)(gpu, op);
}

template <int TYPE> static void lstm_back(herd_gpu *gpu, const herd_lstm_back_op *args) {
    int units = args->in.peepholes.cols;
    herd_each_quad(gpu, args->dx.rows, units, [op = *args, units] __device__(int r, int c) {
        derivative_reader<TYPE> in(op.in, c);
        herd_writer<TYPE> dx(op.dx, c);
        cells four = in.backward(in.fetch(r));
        HERD_UNROLLED (g, HERD_GATES)
            store_block(dx, r, g, units, HERD_QUAD(i, four.unit[i].dx[g]));
        if (c == 0 && op.dx.cols > HERD_GATES * units) /* The masks have no derivative. */
            herd_store(op.dx, r, HERD_GATES * units, herd_quad{});
    });
}

void herd_cuda_lstm_back(herd_gpu *gpu, const herd_lstm_back_op *op) {
    int type = op->dx.type;
    HERD_FOR_TYPE(lstm_back, type, is_simple(op->in, type) && herd_is_simple(op->dx, type))
    (gpu, op);
}

template <int TYPE> static void lstm_learn(herd_gpu *gpu, const herd_lstm_learn_op *args) {
    herd_sum_strips<HERD_LSTM_SUMS>(
        gpu, args->in.x.rows, args->in.peepholes.cols, 1,
        [inputs = args->in] __device__(herd_own_rows rows, int c, herd_quad *sums) {
            derivative_reader<TYPE> in(inputs, c);
            rows.each<TYPE, 2>([&](int r) { return in.fetch(r); },
                               [&](int, const auto &fetched) {
                                   cells four = in.backward(fetched);
                                   HERD_UNROLLED (k, HERD_LSTM_SUMS)
                                       sums[k] = sums[k] +
                                                 HERD_QUAD(i, herd_cell_share(&four.unit[i], k));
                               });
        },
        [op = *args] __device__(int c, const float *totals) { herd_finish_lstm(&op, c, totals); });
}

void herd_cuda_lstm_learn(herd_gpu *gpu, const herd_lstm_learn_op *op) {
    int type = herd_dev_type(&gpu->dev);
    HERD_FOR_TYPE(lstm_learn, type, is_simple(op->in, type))(gpu, op);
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
        float factor =
            herd_truncation(&op, herd_at_boundary(&op, r), herd_block_sum(squares), flags);
        HERD_OWN_QUADS (c, op.dy.cols)
            herd_store(op.dx, r, c, factor * dy(c));
        HERD_UNROLLED (k, HERD_ROW_TALLIES)
            if (threadIdx.x == 0 && op.tally.v && flags[k])
                atomicAdd((int *)op.tally.v + k, 1);
        __syncthreads();
        HERD_OWN_QUADS (c, op.then.y.cols)
            herd_store(op.then.y, r, c, herd_load(op.then.x, r, c));
    });
}

void herd_cuda_take_tally(herd_gpu *gpu, const herd_take_tally_op *args) {
    herd_each(gpu, args->tally.cols,
              [op = *args] __device__(int c) { herd_take_one_tally(&op, c); });
}
