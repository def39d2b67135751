/* CUDA ops: the chain numerator. */
#include "ops/cuda/reduce.cuh"

/* The threads that share a state's arcs. */
enum { WAYS = 4, SWEEP_THREADS = 128 };

struct log_plus {
    HERD_DEVICE herd_logsumexp operator()(herd_logsumexp a, herd_logsumexp b) const {
        return herd_logsumexp_add(a, b);
    }
};

static HERD_DEVICE void advance(const herd_numerator_op &op, bool backward, int number) {
    herd_num_step step = *herd_num_step_at(&op, number);
    herd_num_span span = backward ? step.from : step.to;
    double *cells = herd_doubles(backward ? op.betas : op.alphas, 0);
    int row = herd_num_row(&op, number), way = threadIdx.x % WAYS;
    __syncthreads();
    for (int first = span.first; first < span.end; first += SWEEP_THREADS / WAYS) {
        int s = first + threadIdx.x / WAYS;
        herd_logsumexp sum = s < span.end ? herd_num_gather(&op, backward, step, row, s, way, WAYS)
                                          : herd_log_term(-INFINITY);
        sum = herd_warp_reduce<WAYS>(sum, log_plus());
        if (s < span.end && way == 0)
            cells[s + span.shift] = herd_log_value(sum);
    }
}

static HERD_DEVICE double forward(const herd_numerator_op &op, herd_num_piece piece) {
    herd_num_span start = herd_num_step_at(&op, piece.first_step)->from;
    herd_num_span last = herd_num_step_at(&op, piece.end_step - 1)->to;
    if (threadIdx.x == 0)
        herd_doubles(op.alphas, 0)[start.first + start.shift] = 0;
    for (int step = piece.first_step; step < piece.end_step; step++)
        advance(op, false, step);
    __syncthreads();
    herd_logsumexp total = herd_log_term(-INFINITY);
    for (int s = last.first + threadIdx.x; s < last.end; s += SWEEP_THREADS)
        total = herd_logsumexp_add(total, herd_num_ending(&op, last, s));
    return herd_log_value(herd_block_reduce(total, log_plus()));
}

static HERD_DEVICE void backward(const herd_numerator_op &op, herd_num_piece piece) {
    herd_num_span last = herd_num_step_at(&op, piece.end_step - 1)->to;
    for (int s = last.first + threadIdx.x; s < last.end; s += SWEEP_THREADS)
        herd_doubles(op.betas, 0)[s + last.shift] = herd_num_state_at(&op, s)->final;
    for (int step = piece.end_step - 1; step > piece.first_step; step--)
        advance(op, true, step);
}

/* Posteriors are summed as integers, whose sums do not depend on their order. */
enum { WINDOW = 4096, FIXED_POINT_ONE = 1 << 30 };

static HERD_DEVICE void write_posteriors(const herd_numerator_op &op, int number, int first_pdf) {
    __shared__ __align__(16) unsigned sums[WINDOW];
    herd_num_step step = *herd_num_step_at(&op, number);
    int row = herd_num_row(&op, number), end = herd_num_state_at(&op, step.from.end)->first_arc;
    int count = min((int)WINDOW, op.y.cols - first_pdf);
    HERD_OWN_QUADS (c, count)
        *(uint4 *)(sums + c) = uint4{};
    __syncthreads();
    for (int i = herd_num_state_at(&op, step.from.first)->first_arc + threadIdx.x; i < end;
         i += blockDim.x) {
        herd_num_arc arc = ((const herd_num_arc *)op.arcs.v)[i];
        if (arc.pdf >= first_pdf && arc.pdf < first_pdf + count)
            atomicAdd(sums + arc.pdf - first_pdf,
                      __float2uint_rn(herd_num_posterior(&op, step, row, arc) * FIXED_POINT_ONE));
    }
    __syncthreads();
    HERD_OWN_QUADS (c, count)
        herd_store(op.posteriors, row, first_pdf + c,
                   HERD_QUAD(i, sums[c + i] * (1.0F / FIXED_POINT_ONE)));
}

void herd_cuda_numerator(herd_gpu *gpu, const herd_numerator_op *args) {
    dim3 sweeps(args->sequences, args->posteriors.v ? HERD_DIRECTIONS : 1);
    herd_launch<SWEEP_THREADS, false>(gpu, sweeps, SWEEP_THREADS, [op = *args] __device__() {
        herd_num_piece piece = ((const herd_num_piece *)op.pieces.v)[blockIdx.x];
        bool used = piece.end_step > piece.first_step;
        if (blockIdx.y == HERD_FORWARD) {
            double total = used ? forward(op, piece) : 0;
            if (threadIdx.x == 0)
                herd_doubles(op.totals, 0)[blockIdx.x] = total;
        } else if (used) {
            backward(op, piece);
        }
    });
    if (args->posteriors.v)
        herd_launch(
            gpu, dim3(args->y.rows, herd_blocks(args->y.cols, WINDOW)), HERD_BLOCK,
            [op = *args] __device__() { write_posteriors(op, blockIdx.x, blockIdx.y * WINDOW); });
}
