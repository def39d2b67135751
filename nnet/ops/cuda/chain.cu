/* CUDA ops: the chain objective's totals and its derivative. */
#include "ops/cuda/denominator.cuh"

/* Leaves the denominator's posteriors in the strip, before their norms. A slot takes its pdfs
 * together, so that their loads overlap. */
static HERD_DEVICE void sum_occupancies(const herd_den_trellis &trellis, const strip &s) {
    enum { SLOTS = HERD_BLOCK / SLOT, PDFS = STRIP / SLOTS };
    const herd_den_graph &graph = trellis.graph;
    lanes_of arrivals(herd_floats(trellis.arrivals, s.row), s.lanes);
    lanes_of betas(herd_floats(trellis.betas, s.row), s.lanes);
    int first[PDFS], count[PDFS], most = 0, n = threadIdx.x % SLOT * 4;
    HERD_UNROLLED (k, PDFS) {
        int pdf = s.first_pdf + threadIdx.x / SLOT + k * SLOTS;
        first[k] = graph.first_member[min(pdf, graph.pdfs)];
        count[k] = graph.first_member[min(pdf + 1, graph.pdfs)] - first[k];
        most = max(most, count[k]);
    }
    herd_quad sums[PDFS] = {};
#pragma unroll 1
    for (int i = 0; i < most; i++) {
        int2 members[PDFS];
        herd_quad arrival[PDFS], beta[PDFS];
        HERD_UNROLLED (k, PDFS)
            members[k] = ((const int2 *)graph.members)[i < count[k] ? first[k] + i : 0];
        HERD_UNROLLED (k, PDFS) {
            arrival[k] = arrivals[members[k].x];
            beta[k] = betas[members[k].y];
        }
        HERD_UNROLLED (k, PDFS)
            if (i < count[k])
                sums[k] = sums[k] + arrival[k] * beta[k];
    }
    HERD_UNROLLED (k, PDFS)
        HERD_UNROLLED (i, 4)
            s.at(n + i, threadIdx.x / SLOT + k * SLOTS) = sums[k][i];
}

template <int TYPE>
static void chain_derivative(herd_gpu *gpu, const herd_chain_derivative_op *args) {
    unsigned grid = args->trellis.betas.rows * herd_blocks(args->y.cols, STRIP);
    herd_launch<3 * HERD_BLOCK>(gpu, grid, HERD_BLOCK, [op = *args] __device__() {
        __shared__ herd_chain_factors factors[HERD_MOST_LANES];
        __shared__ float norms[HERD_MOST_LANES];
        strip s(op.trellis, op.y.cols);
        strip_rows<TYPE> ys(op.y, s), posteriors(op.posteriors, s);
        if (threadIdx.x < s.rows) {
            factors[threadIdx.x] = herd_chain_factors_of(&op, s.first_row + threadIdx.x);
            norms[threadIdx.x] = herd_floats(op.trellis.norms, 0)[s.first_row + threadIdx.x];
        }
        sum_occupancies(op.trellis, s);
        __syncthreads();
        int pdf = s.first_pdf + threadIdx.x % HERD_WARP * 4;
        if (pdf >= op.y.cols)
            return;
        herd_writer<TYPE> dy(op.dy, pdf), xent_dy(op.xent_dy, pdf);
        EACH_LANE_QUAD(k, n, c, s.rows) {
            herd_quad y = ys[k], own = posteriors[k];
            dy.store(s.first_row + n,
                     HERD_QUAD(i, herd_chain_slope(factors[n], y[i],
                                                   own[i] - norms[n] * s.at(n, c + i))));
            if (op.xent_dy.v)
                xent_dy.store(s.first_row + n,
                              HERD_QUAD(i, herd_times(op.xent * factors[n].posterior, own[i])));
        }
    });
}

void herd_cuda_chain_derivative(herd_gpu *gpu, const herd_chain_derivative_op *op) {
    int type = op->y.type;
    bool simple = herd_is_simple(op->y, type) && herd_is_simple(op->posteriors, type) &&
                  herd_is_simple(op->dy, type) &&
                  (!op->xent_dy.v || herd_is_simple(op->xent_dy, type));
    HERD_FOR_TYPE(chain_derivative, type, simple)(gpu, op);
}

void herd_cuda_chain_check(herd_gpu *gpu, const herd_chain_check_op *args) {
    herd_launch(gpu, 1, HERD_WARP, [op = *args] __device__() {
        double numerator = 0, denominator = 0, imbalance = 0;
        for (int n = threadIdx.x; n < op.denominator.rows; n += HERD_WARP) {
            numerator += herd_doubles(op.numerator, 0)[n];
            denominator += herd_doubles(op.denominator, n)[HERD_DEN_LOG_PROB];
            imbalance += herd_doubles(op.denominator, n)[HERD_DEN_BALANCE] - 1;
        }
        numerator = herd_warp_reduce(numerator, herd_plus());
        denominator = herd_warp_reduce(denominator, herd_plus());
        imbalance = herd_warp_reduce(imbalance, herd_plus());
        if (threadIdx.x == 0)
            herd_chain_decide(&op, numerator, denominator, imbalance);
    });
}
