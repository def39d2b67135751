/* CUDA ops: Normalize and LogSoftmax. */
#include "ops/cuda/whole_row.cuh"

template <int TYPE>
static void normalize_terms(herd_gpu *gpu, const herd_normalize_terms_op *args) {
    int widest = 1;
    for (const herd_term *t = args->x.terms; t < args->x.terms + args->x.count; t++)
        widest = HERD_MAX(widest, t->src.v ? t->src.cols : 0);
    /* Constants at the end go with the term before them. */
    int parts = args->x.count - (args->x.count > 1 && !args->x.terms[args->x.count - 1].src.v);
    herd_each_whole_row(gpu, args->y.rows, widest, parts, [op = *args] __device__(int r) {
        int end = blockIdx.y + 1 < gridDim.y ? blockIdx.y + 1 : op.x.count;
        for (const herd_term *t = op.x.terms + blockIdx.y; t < op.x.terms + end; t++) {
            int cols = t->src.cols;
            if (!t->src.v) {
                for (int c = threadIdx.x; c < cols; c += blockDim.x)
                    herd_store_one(op.y, r, t->col + c, t->scale);
                continue;
            }
            herd_whole_row y = {};
            y.add<TYPE>(*t, op.x.sequences, r, [&](const herd_whole_row &x) {
                return herd_normalizer(herd_block_sum(x.dot(x)), cols, op.rms);
            });
            y.store<TYPE>(herd_part(op.y, t->col, cols), r);
        }
    });
}

void herd_cuda_normalize_terms(herd_gpu *gpu, const herd_normalize_terms_op *op) {
    HERD_FOR_STORED_TYPE(normalize_terms, op->y.type)(gpu, op);
}

static void normalize_any(herd_gpu *gpu, const herd_normalize_op *args) {
    herd_each_row(gpu, args->y.rows, args->x.cols, [op = *args] __device__(int r) {
        auto x = herd_hold(op.x, r);
        int cols = op.x.cols;
        float squares = 0;
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c);
            squares += herd_dot(q, q);
        }
        float scale = herd_normalizer(herd_block_sum(squares), cols, op.rms);
        HERD_OWN_QUADS (c, cols)
            herd_store(herd_part(op.y, 0, cols), r, c, scale * x(c));
        if (op.y.cols > cols && threadIdx.x == 0)
            herd_store_one(op.y, r, cols, logf(op.rms / scale));
    });
}

/* Whether a mix is just a view with whole rows, whose stored values are its true ones. */
static bool is_one_view(const herd_mix &x, int type) {
    const herd_term *t = x.terms;
    return x.count == 1 && t->scale == 1 && !t->map && t->rows == x.rows && !t->src.loss_scale &&
           herd_has_whole_rows(x, type);
}

void herd_cuda_normalize(herd_gpu *gpu, const herd_normalize_op *op) {
    herd_normalize_terms_op whole = {op->y, op->x, op->rms};
    if (is_one_view(op->x, op->y.type) && op->y.cols == op->x.cols &&
        herd_has_whole_rows(op->y, op->y.type))
        herd_cuda_normalize_terms(gpu, &whole);
    else
        normalize_any(gpu, op);
}

template <int TYPE> static void normalize_back(herd_gpu *gpu, const herd_normalize_back_op *args) {
    herd_each_whole_row(gpu, args->dx.rows, args->x.cols, 1, [op = *args] __device__(int r) {
        auto x = herd_whole_row::load<TYPE>(op.x.terms[0].src, r);
        auto dx = herd_whole_row::load<TYPE>(op.dy, r);
        auto repair_sign =
            op.relu_dx.v ? herd_whole_row::load<HERD_F32>(op.repair_sign, 0) : herd_whole_row{};
        auto sums = herd_block_sum(herd_floats_of<2>{{x.dot(x), x.dot(dx)}});
        float scale = herd_normalizer(sums[0], op.x.cols, op.rms);
        float slope = herd_normalizer_slope(sums[0], sums[1], 0, op.x.cols, op.rms);
        HERD_UNROLLED (i, x.EACH)
            dx[i] = scale * dx[i] + slope * x[i];
        dx.template store<TYPE>(op.dx, r);
        if (!op.relu_dx.v)
            return;
        HERD_UNROLLED (i, x.EACH)
            dx[i] = dx[i] * herd_slope(HERD_RELU, x[i]) + op.repair * repair_sign[i];
        dx.template store<TYPE>(op.relu_dx, r);
    });
}

static void normalize_back_any(herd_gpu *gpu, const herd_normalize_back_op *args) {
    herd_each_row(gpu, args->dx.rows, args->x.cols, [op = *args] __device__(int r) {
        auto x = herd_hold(op.x, r), dy = herd_hold(op.dy, r);
        int cols = op.x.cols;
        float dlog = op.dy.cols > cols ? herd_load(op.dy, r, cols)[0] : 0;
        herd_floats_of<2> sums = {};
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c);
            sums[0] += herd_dot(q, q);
            sums[1] += herd_dot(q, dy(c));
        }
        sums = herd_block_sum(sums);
        float scale = herd_normalizer(sums[0], cols, op.rms);
        float slope = herd_normalizer_slope(sums[0], sums[1], dlog, cols, op.rms);
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c), dx = scale * dy(c) + slope * q;
            if (op.relu_dx.v)
                herd_store(op.relu_dx, r, c,
                           dx * HERD_QUAD(i, herd_slope(HERD_RELU, q[i])) +
                               op.repair * herd_load_floats(op.repair_sign, 0, c));
            herd_store(op.dx, r, c, dx);
        }
    });
}

void herd_cuda_normalize_back(herd_gpu *gpu, const herd_normalize_back_op *op) {
    int type = op->dx.type;
    bool whole = is_one_view(op->x, type) && op->dy.cols == op->x.cols &&
                 herd_has_whole_rows(op->dy, type) && herd_has_whole_rows(op->dx, type) &&
                 (!op->relu_dx.v || (herd_has_whole_rows(op->relu_dx, type) &&
                                     herd_has_whole_rows(op->repair_sign, HERD_F32)));
    (whole ? HERD_FOR_STORED_TYPE(normalize_back, type) : normalize_back_any)(gpu, op);
}

void herd_cuda_log_softmax(herd_gpu *gpu, const herd_log_softmax_op *args) {
    herd_each_row(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r) {
        auto x = herd_hold(op.x, r);
        int cols = op.y.cols;
        float most = -INFINITY, sum = 0;
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = herd_within(x(c), c, cols, -INFINITY);
            most = fmaxf(most, fmaxf(fmaxf(q[0], q[1]), fmaxf(q[2], q[3])));
        }
        most = herd_block_reduce(most, herd_larger());
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c);
            sum += herd_total(herd_within(HERD_QUAD(i, herd_exp(q[i] - most)), c, cols));
        }
        float log_sum = logf(herd_block_sum(sum));
        HERD_OWN_QUADS (c, cols) {
            herd_quad q = x(c);
            herd_store(op.y, r, c, HERD_QUAD(i, q[i] - most - log_sum));
        }
    });
}

void herd_cuda_log_softmax_back(herd_gpu *gpu, const herd_log_softmax_back_op *args) {
    herd_each_row(gpu, args->dx.rows, args->dx.cols, [op = *args] __device__(int r) {
        auto dy = herd_hold(op.dy, r);
        float sum = 0;
        HERD_OWN_QUADS (c, op.dx.cols)
            sum += herd_total(dy(c));
        sum = herd_block_sum(sum);
        HERD_OWN_QUADS (c, op.dx.cols) {
            herd_quad y = herd_load(op.y, r, c);
            herd_store(op.dx, r, c, dy(c) - sum * HERD_QUAD(i, herd_exp(y[i])));
        }
    });
}
