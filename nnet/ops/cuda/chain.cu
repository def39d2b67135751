/* CUDA ops: the chain objective's totals and its derivative. */
#include "ops/cuda/denominator.cuh"

/* Leaves the denominator's posteriors in the strip, before their norms. */
static HERD_DEVICE void sum_occupancies(const herd_den_trellis &trellis, const strip &s) {
    const herd_den_graph &graph = trellis.graph;
    lanes_of arrivals(herd_floats(trellis.arrivals, s.row), s.lanes);
    lanes_of betas(herd_floats(trellis.betas, s.row), s.lanes);
    EACH_SLOT_PDF(c, n, s.lanes) {
        int pdf = s.first_pdf + c, end = graph.first_member[min(pdf + 1, graph.pdfs)];
        herd_quad sum = {};
        for (int i = graph.first_member[min(pdf, graph.pdfs)]; i < end; i++)
            sum = sum + arrivals[graph.members[i].bundle] * betas[graph.members[i].state];
        HERD_UNROLLED (i, 4)
            s.at(n + i, c) = sum[i];
    }
    __syncthreads();
}

void herd_cuda_chain_derivative(herd_gpu *gpu, const herd_chain_derivative_op *args) {
    dim3 grid(args->trellis.betas.rows, herd_blocks(args->y.cols, STRIP));
    herd_launch(gpu, grid, HERD_BLOCK, [op = *args] __device__() {
        strip s(op.trellis);
        sum_occupancies(op.trellis, s);
        EACH_LANE_QUAD(n, c, s.rows) {
            int row = s.first_row + n, pdf = s.first_pdf + c;
            herd_quad y = herd_load(op.y, row, pdf), own = herd_load(op.posteriors, row, pdf);
            herd_chain_factors factors = herd_chain_factors_of(&op, row);
            float norm = herd_floats(op.trellis.norms, 0)[row];
            herd_store(
                op.dy, row, pdf,
                HERD_QUAD(i, herd_chain_slope(factors, y[i], own[i] - norm * s.at(n, c + i))));
            if (op.xent_dy.v)
                herd_store(op.xent_dy, row, pdf,
                           HERD_QUAD(i, herd_times(op.xent * factors.posterior, own[i])));
        }
    });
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
