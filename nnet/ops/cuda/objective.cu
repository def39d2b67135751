/* CUDA ops: frame-level objectives, and expanding sparse targets. */
#include "ops/cuda/whole_row.cuh"

/* The first largest element of a row. */
struct peak {
    float value;
    int col;
};

static HERD_DEVICE peak higher(peak a, peak b) {
    return b.value > a.value || (b.value == a.value && b.col < a.col) ? b : a;
}

static HERD_DEVICE peak higher(peak a, herd_quad q, int c, int cols) {
    HERD_UNROLLED (i, 4)
        if (c + i < cols)
            a = higher(a, peak{q[i], c + i});
    return a;
}

struct row_tally {
    float objective, weight;
    peak label, guess;
};

/* Joins the tallies of a block's threads into row r of the scores. */
static HERD_DEVICE void report(const herd_view &scores, int r, row_tally row) {
    row = herd_block_reduce(row, [](row_tally a, row_tally b) {
        return row_tally{a.objective + b.objective, a.weight + b.weight, higher(a.label, b.label),
                         higher(a.guess, b.guess)};
    });
    if (threadIdx.x == 0)
        *(herd_row_score *)herd_element(scores, r, 0) = {row.objective, row.weight, row.label.col,
                                                         row.guess.col};
}

void herd_cuda_score(herd_gpu *gpu, const herd_score_op *args) {
    herd_each_row(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r) {
        int cols = op.y.cols;
        row_tally row = {0, 0, {-INFINITY, 0}, {-INFINITY, 0}};
        HERD_OWN_QUADS (c, cols) {
            herd_quad y = herd_load(op.y, r, c), target = herd_load(op.targets, r, c);
            herd_quad error = target - y;
            row.objective += op.quadratic ? -0.5F * herd_dot(error, error) : herd_dot(y, target);
            row.weight += herd_total(target);
            row.label = higher(row.label, target, c, cols);
            row.guess = higher(row.guess, y, c, cols);
            if (op.dy.v)
                herd_store(op.dy, r, c, op.quadratic ? error : target);
        }
        report(op.scores, r, row);
    });
}

template <int TYPE> static void cross_entropy(herd_gpu *gpu, const herd_cross_entropy_op *args) {
    herd_each_whole_row(gpu, args->x.rows, args->x.cols, 1, [op = *args] __device__(int r) {
        auto x = herd_whole_row::load<TYPE>(op.x, r);
        auto targets = herd_whole_row::load<HERD_F32>(op.targets, r);
        row_tally row = {0, 0, {-INFINITY, 0}, {-INFINITY, 0}};
        HERD_UNROLLED (i, x.EACH)
            if (x.column(i) < op.x.cols) {
                row.label = higher(row.label, peak{targets[i], x.column(i)});
                row.guess = higher(row.guess, peak{x[i], x.column(i)});
            }
        float most = herd_block_reduce(row.guess.value, herd_larger());
        herd_whole_row shares;
        herd_floats_of<2> sums = {};
        HERD_UNROLLED (i, x.EACH) {
            shares[i] = x.column(i) < op.x.cols ? herd_exp(x[i] - most) : 0;
            sums[0] += shares[i];
            sums[1] += targets[i];
        }
        row.weight = sums[1];
        sums = herd_block_sum(sums);
        float log_sum = logf(sums[0]), factor = sums[1] / sums[0];
        HERD_UNROLLED (i, x.EACH) {
            row.objective += (x[i] - most - log_sum) * targets[i];
            shares[i] = targets[i] - factor * shares[i];
        }
        shares.store<TYPE>(op.dx, r);
        report(op.scores, r, row);
    });
}

void herd_cuda_cross_entropy(herd_gpu *gpu, const herd_cross_entropy_op *op) {
    HERD_FOR_STORED_TYPE(cross_entropy, op->x.type)(gpu, op);
}

void herd_cuda_expand(herd_gpu *gpu, const herd_expand_op *args) {
    herd_each_quad(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r, int c) {
        const int *starts = (const int *)op.starts.v;
        herd_quad y = {};
        for (int k = starts[r]; k < starts[r + 1]; k++) {
            herd_sparse_entry entry = ((const herd_sparse_entry *)op.entries.v)[k];
            y = y + HERD_QUAD(i, entry.col == c + i ? entry.value : 0.0F);
        }
        herd_store(op.y, r, c, y);
    });
}
