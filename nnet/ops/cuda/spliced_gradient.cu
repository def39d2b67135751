/* CUDA op: the gradient of a spliced product. The rows of a block's tile are columns of the terms'
 * windows, laid end to end, and its columns are outputs. A step is one window of 32 rows. Blocks
 * share out the steps, and leave parts that are then added up. */
#include "ops/cuda/octet.cuh"
#include "ops/cuda/tile_product.cuh"

enum { ROWS = HERD_PRODUCT_ROWS, COLS = HERD_WARP_COLS, RESIDENT = 4, FEWEST_STEPS = 16 };

template <int TYPE> struct gradient_work {
    using product = herd_tile_product<TYPE, COLS, true, true>;
    static constexpr int THREADS = product::THREADS;
    herd_spliced_gradient_op op;
    herd_view first_part;
    int outputs, steps, steps_in_part;

    HERD_DEVICE void operator()() const {
        __shared__ uint4 memory[product::OCTETS];
        constexpr int A_WIDTH = product::a_tile::WIDTH, OWN = product::a_tile::OCTETS / THREADS;
        const herd_windows &windows = op.windows;
        int first_step = blockIdx.z * steps_in_part, first_output = blockIdx.y * COLS;
        int own = blockIdx.x * ROWS + threadIdx.x % A_WIDTH * 8, term = own / windows.width;
        const herd_term &t = op.x.terms[min(term, op.x.count - 1)];
        int first_col = windows.first + own % windows.width;
        int first_row = first_step / windows.count * HERD_STEP_DEPTH;
        int window = first_step % windows.count, sources[OWN];
        bool has_sources = false;
        product p;
        p.run(
            memory, min(steps_in_part, steps - first_step), outputs - first_output,
            [&](auto a, auto b) {
                HERD_UNROLLED (i, OWN) {
                    int row = (threadIdx.x + i * THREADS) / A_WIDTH;
                    int c = first_col + window * windows.step;
                    if (!has_sources)
                        sources[i] = term < op.x.count
                                         ? herd_spliced_row(&t, op.x.sequences, first_row + row)
                                         : -1;
                    herd_start_copy<true>(a.at(row, threadIdx.x % A_WIDTH),
                                          herd_octet_at(t.src, sources[i], c),
                                          (sources[i] >= 0) & ((unsigned)c < (unsigned)t.src.cols));
                }
                HERD_UNROLLED (i, b.OCTETS / THREADS) {
                    int row = (threadIdx.x + i * THREADS) / b.WIDTH, octet = threadIdx.x % b.WIDTH;
                    int n = first_output + 8 * octet;
                    herd_start_copy(b.at(row, octet),
                                    herd_octet_at(op.dy, first_row + row, window * outputs + n),
                                    (first_row + row < op.dy.rows) & (n < outputs));
                }
                has_sources = ++window < windows.count;
                if (!has_sources) {
                    window = 0;
                    first_row += HERD_STEP_DEPTH;
                }
            },
            [](int) { return float2{}; });
        store(p, first_output);
    }

    HERD_DEVICE void store(const product &p, int first_output) const {
        HERD_UNROLLED (row, 4) {
            int own = blockIdx.x * ROWS + p.row_of(row / 2, row % 2 * 2);
            int term = own / op.windows.width;
            if (term >= op.x.count)
                continue;
            int first = blockIdx.z * first_part.rows + op.x.terms[term].col;
            HERD_UNROLLED (i, COLS / 4) {
                int n = first_output + p.col_of(i / 2) + i % 2;
                if (n < outputs)
                    herd_floats(first_part, first + n)[own % op.windows.width] =
                        p.sums[row / 2][i / 2][row % 2 * 2 + i % 2];
            }
        }
    }
};

template <int TYPE> static void launch(herd_gpu *gpu, const herd_spliced_gradient_op *op) {
    gradient_work<TYPE> work = {.op = *op, .outputs = op->dy.cols / op->windows.count};
    dim3 grid(herd_blocks(op->x.count * op->windows.width, ROWS), herd_blocks(work.outputs, COLS));
    unsigned fitting = HERD_MAX(RESIDENT * gpu->processors / (grid.x * grid.y), 1U);
    work.steps = herd_blocks(op->dy.rows, HERD_STEP_DEPTH) * op->windows.count;
    work.steps_in_part = HERD_MAX((int)herd_blocks(work.steps, fitting), (int)FEWEST_STEPS);
    grid.z = herd_blocks(work.steps, work.steps_in_part);
    int rows = op->gradient.rows, cols = op->windows.width;
    work.first_part = {.v = herd_cuda_workspace(gpu, sizeof(float) * grid.z * rows * cols),
                       .rows = rows,
                       .cols = cols,
                       .stride = cols};
    herd_launch<RESIDENT * work.THREADS>(gpu, grid, work.THREADS, work);
    herd_gemm_op whole = {
        .c = op->gradient, .a = op->dy, .b = op->x.terms[0].src, .scale = op->x.terms[0].scale};
    herd_cuda_sum_parts(gpu, &whole, work.first_part, grid.z);
}

/* For any types and alignment. */
static void multiply_plainly(herd_gpu *gpu, const herd_spliced_gradient_op *args) {
    size_t count = (size_t)args->gradient.rows * args->gradient.cols;
    herd_each(gpu, count, [op = *args] __device__(unsigned i) {
        int outputs = op.dy.cols / op.windows.count, k = i % op.windows.width;
        int n = i / op.windows.width % outputs;
        const herd_term *t = op.x.terms + i / op.windows.width / outputs;
        double sum = 0;
        for (int r = 0; r < op.dy.rows; r++) {
            int row = herd_spliced_row(t, op.x.sequences, r);
#pragma unroll 1
            for (int p = 0; row >= 0 && p < op.windows.count; p++) {
                int c = op.windows.first + p * op.windows.step + k;
                if (c >= 0 && c < t->src.cols)
                    sum += herd_load_one(t->src, row, c) * herd_load_one(op.dy, r, p * outputs + n);
            }
        }
        herd_floats(op.gradient, t->col + n)[k] = t->scale * (float)sum;
    });
}

void herd_cuda_spliced_gradient(herd_gpu *gpu, const herd_spliced_gradient_op *op) {
    int type = op->dy.type;
    if (gpu->dev.splices_products && op->dy.rows > 0 && herd_has_octets(op->dy, type) &&
        op->dy.cols / op->windows.count % 8 == 0 && herd_terms_have_octets(&op->x, type) &&
        herd_windows_have_octets(op->windows))
        (type == HERD_F16 ? launch<HERD_F16> : launch<HERD_BF16>)(gpu, op);
    else
        multiply_plainly(gpu, op);
}
