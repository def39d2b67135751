/* The chain denominator and the derivative.
 *
 * ops/defs/denominator.h defines tiles, their lanes (one for each sequence) and visits. One kernel
 * takes a frame of both directions of all tiles, on every multiprocessor. Eight threads, a slot,
 * hold a tile's sequences, so an arc is one cache line, and neighbouring visits find most of their
 * lines in the L1 cache. The graph can have any size. */
#include "ops/cuda/reduce.cuh"

enum {
    SLOT = HERD_MOST_LANES / 4,
    WAYS = HERD_WARP / SLOT, /* The slots of a warp. */
    THREADS = 512,
    WARPS = THREADS / HERD_WARP,
    MOST_BLOCKS = 128, /* Of a tile's direction. Each reads the partial sums of all. */
    ARCS_IN_FLIGHT = 4,
    STRIP = 128, /* The pdfs that a block turns from rows into lanes, or back. */
};

/* A thread's four lanes of each item of a tiled row. In a narrow tile, threads beyond its lanes
 * repeat the work of others.
 */
struct lanes_of {
    herd_quad *quads;
    int step;
    HERD_DEVICE lanes_of(float *row, int lanes)
        : quads((herd_quad *)row + (threadIdx.x & (lanes / 4 - 1))), step(lanes / 4) {}
    HERD_DEVICE herd_quad &operator[](int item) const {
        return quads[item * step];
    }
};

static HERD_DEVICE herd_quad sum_of_slots(herd_quad q) {
    q = q + herd_exchange(q, SLOT);
    return q + herd_exchange(q, 2 * SLOT);
}

/* The sum over the block's slots, in all of them. */
static HERD_DEVICE herd_quad sum_of_block(herd_quad q) {
    __shared__ herd_quad of_warps[WARPS * SLOT];
    q = sum_of_slots(q);
    if (threadIdx.x % HERD_WARP < SLOT)
        of_warps[threadIdx.x / HERD_WARP * SLOT + threadIdx.x % SLOT] = q;
    __syncthreads();
    q = {};
    HERD_UNROLLED (i, WARPS / WAYS)
        q = q + of_warps[i * HERD_WARP + threadIdx.x % HERD_WARP];
    __syncthreads();
    return sum_of_slots(q);
}

/* The workspace of a sweep: one direction of one tile. */
struct sweeps {
    float *carried;  /* Two frames of alphas or onwards. */
    float *partials; /* Two frames of each block's share of s or r. */
    float *sums;     /* Each frame's s or r. */
    size_t carried_size;
    int blocks, lanes, frames;

    HERD_DEVICE lanes_of carried_at(int sweep, int step) const {
        return {carried + (2 * sweep + step % 2) * carried_size, lanes};
    }
    HERD_DEVICE lanes_of partials_at(int sweep, int step) const {
        return {partials + (size_t)(2 * sweep + step % 2) * blocks * lanes, lanes};
    }
    HERD_DEVICE float *sums_of(int sweep) const {
        return sums + (size_t)sweep * frames * lanes;
    }
    HERD_DEVICE int frame_of(int sweep, int step) const {
        return sweep % HERD_DIRECTIONS == HERD_FORWARD ? step : frames - 1 - step;
    }
    HERD_DEVICE bool owns_lanes() const {
        return threadIdx.x % SLOT < lanes / 4;
    }

    /* The s or r of a step that has ended. The first block keeps it. */
    HERD_DEVICE herd_quad total(int sweep, int step) const {
        herd_quad sum = {};
        for (int block = threadIdx.x / SLOT; block < blocks; block += THREADS / SLOT)
            sum = sum + partials_at(sweep, step)[block];
        sum = sum_of_block(sum);
        if (blockIdx.x == 0 && threadIdx.x < lanes / 4)
            lanes_of(sums_of(sweep), lanes)[frame_of(sweep, step)] = sum;
        return sum;
    }
};

/* A thread's part in one frame of a sweep. */
struct frame {
    const herd_den_arc *arcs;
    const herd_den_bundle *bundles;
    lanes_of emissions, carried, next, kept;
    bool first, keeps, owns_lanes;
    float leak;
    herd_quad scales, sums;

    template <int SHARED_BY> HERD_DEVICE herd_quad gather(int arc, int end, float extra) const {
        herd_quad sum = {};
        for (arc += threadIdx.x / SLOT % SHARED_BY; !first && arc < end;
             arc += ARCS_IN_FLIGHT * SHARED_BY) {
            int2 taken[ARCS_IN_FLIGHT];
            herd_quad from[ARCS_IN_FLIGHT];
            HERD_UNROLLED (i, ARCS_IN_FLIGHT)
                taken[i] = arc + i * SHARED_BY < end
                               ? __ldg((const int2 *)arcs + arc + i * SHARED_BY)
                               : make_int2(-1, 0);
            HERD_UNROLLED (i, ARCS_IN_FLIGHT)
                from[i] = taken[i].x >= 0 ? carried[taken[i].x] : herd_quad{};
            HERD_UNROLLED (i, ARCS_IN_FLIGHT)
                sum = sum + __int_as_float(taken[i].y) * from[i];
        }
        if (SHARED_BY > 1)
            sum = sum_of_slots(sum);
        return HERD_QUAD(i, sum[i] * scales[i] + extra);
    }

    template <int SHARED_BY> HERD_DEVICE void forward(herd_den_visit visit) {
        bool writes = owns_lanes && threadIdx.x / SLOT % SHARED_BY == 0;
        herd_quad alpha = {};
        for (int b = visit.first_bundle, arc = visit.first_arc; b < visit.end_bundle; b++) {
            herd_den_bundle bundle = bundles[b];
            herd_quad arrival = emissions[bundle.pdf];
            arrival =
                arrival * gather<SHARED_BY>(arc, bundle.end_arc, (leak + first) * bundle.entry);
            if (writes && keeps)
                __stcs((float4 *)&kept[b], *(float4 *)&arrival);
            alpha = alpha + arrival;
            arc = bundle.end_arc;
        }
        if (writes) {
            next[visit.state] = alpha;
            sums = sums + alpha;
        }
    }

    template <int SHARED_BY> HERD_DEVICE void backward(herd_den_visit visit) {
        int way = threadIdx.x / SLOT % SHARED_BY;
        herd_quad beta = gather<SHARED_BY>(visit.first_arc, visit.end_arc, first ? 1 : leak);
        if (owns_lanes && way == 0)
            __stcs((float4 *)&kept[visit.state], *(float4 *)&beta);
        for (int b = visit.first_bundle + way; owns_lanes && b < visit.end_bundle; b += SHARED_BY) {
            herd_den_bundle bundle = bundles[b];
            herd_quad onward = emissions[bundle.pdf] * beta;
            next[b] = onward;
            sums = sums + bundle.entry * onward;
        }
    }

    template <int SHARED_BY> HERD_DEVICE void update(int direction, herd_den_visit visit) {
        if (direction == HERD_FORWARD)
            forward<SHARED_BY>(visit);
        else
            backward<SHARED_BY>(visit);
    }
};

/* A warp's task is one heavy visit, or a light one for each slot. */
static __host__ __device__ int tasks_of(const herd_den_graph &graph, int direction) {
    int heavy = graph.passes[direction].heavy;
    return heavy + (graph.states - heavy + WAYS - 1) / WAYS;
}

static HERD_DEVICE void run_frame(const herd_denominator_op &op, const sweeps &work, int step) {
    const herd_den_graph &graph = op.trellis.graph;
    int direction = blockIdx.y, sweep = blockIdx.z * HERD_DIRECTIONS + direction;
    int row = blockIdx.z * work.frames + work.frame_of(sweep, step);
    const herd_den_pass &pass = graph.passes[direction];
    const herd_view &kept = direction == HERD_FORWARD ? op.trellis.arrivals : op.trellis.betas;
    herd_quad before = step ? work.total(sweep, step - 1) : HERD_QUAD(i, 1.0F);
    frame f = {pass.arcs,
               graph.bundles,
               {herd_floats(op.emissions, row), work.lanes},
               work.carried_at(sweep, step + 1),
               work.carried_at(sweep, step),
               {herd_floats(kept, row), work.lanes},
               step == 0,
               kept.v != NULL,
               work.owns_lanes(),
               op.leak,
               HERD_QUAD(i, 1 / before[i]),
               {}};
    int tasks = tasks_of(graph, direction);
    for (int task = blockIdx.x * WARPS + threadIdx.x / HERD_WARP; task < tasks;
         task += gridDim.x * WARPS) {
        int light = pass.heavy + (task - pass.heavy) * WAYS + threadIdx.x / SLOT % WAYS;
        if (task < pass.heavy)
            f.update<WAYS>(direction, pass.visits[task]);
        else if (light < graph.states)
            f.update<1>(direction, pass.visits[light]);
    }
    herd_quad sums = sum_of_block(f.sums);
    if (threadIdx.x < work.lanes / 4)
        work.partials_at(sweep, step)[blockIdx.x] = sums;
}

/* Some pdfs of the sequences of one row of a tiled matrix. */
struct strip {
    int row, first_pdf, lanes, first_row, rows;

    HERD_DEVICE strip(const herd_den_trellis &trellis)
        : row(blockIdx.x), first_pdf(blockIdx.y * STRIP), lanes(herd_den_lanes(trellis.sequences)) {
        int first = row / trellis.frames * lanes;
        first_row = row % trellis.frames * trellis.sequences + first;
        rows = min(lanes, trellis.sequences - first);
    }
    /* The odd width keeps a slot's lanes in different banks. */
    HERD_DEVICE float &at(int lane, int pdf) const {
        __shared__ float values[HERD_MOST_LANES][STRIP + 1];
        return values[lane][pdf];
    }
};

#define EACH_LANE_QUAD(n, c, count) \
    for (int n = threadIdx.x / HERD_WARP, c = threadIdx.x % HERD_WARP * 4; n < (count); \
         n += HERD_BLOCK / HERD_WARP)
#define EACH_SLOT_PDF(c, n, lanes) \
    for (int c = threadIdx.x / SLOT, n = threadIdx.x % SLOT * 4; c < STRIP && n < (lanes); \
         c += HERD_BLOCK / SLOT)

static HERD_DEVICE void exponentiate(const herd_denominator_op &op) {
    strip s(op.trellis);
    EACH_LANE_QUAD(n, c, s.lanes) {
        herd_quad y = n < s.rows ? herd_load(op.y, s.first_row + n, s.first_pdf + c) : herd_quad{};
        HERD_UNROLLED (i, 4)
            s.at(n, c + i) = herd_exp(herd_chain_clamp(y[i]));
    }
    __syncthreads();
    lanes_of emissions(herd_floats(op.emissions, s.row), s.lanes);
    EACH_SLOT_PDF(c, n, s.lanes)
    if (s.first_pdf + c < op.trellis.graph.pdfs)
        emissions[s.first_pdf + c] = HERD_QUAD(i, s.at(n + i, c));
}

void herd_cuda_denominator(herd_gpu *gpu, const herd_denominator_op *args) {
    const herd_den_trellis &trellis = args->trellis;
    const herd_den_graph &graph = trellis.graph;
    int tiles = herd_den_tiles(trellis.sequences), lanes = herd_den_lanes(trellis.sequences);
    int directions = trellis.betas.v ? HERD_DIRECTIONS : 1, count = tiles * HERD_DIRECTIONS;
    int tasks = HERD_MAX(tasks_of(graph, HERD_FORWARD), tasks_of(graph, HERD_BACKWARD));
    int blocks = HERD_MIN(HERD_MAX(2 * gpu->processors / (tiles * directions), 1), MOST_BLOCKS);
    blocks = HERD_MIN(blocks, (int)herd_blocks(tasks, WARPS));
    auto floats = [&](size_t each) {
        return (float *)herd_cuda_workspace(gpu, count * each * sizeof(float));
    };
    size_t carried = (size_t)HERD_MAX(graph.states, graph.bundle_count) * lanes;
    sweeps work = {floats(2 * carried),
                   floats(2 * blocks * lanes),
                   floats((size_t)trellis.frames * lanes),
                   carried,
                   blocks,
                   lanes,
                   trellis.frames};

    herd_launch(gpu, dim3(args->emissions.rows, herd_blocks(graph.pdfs, STRIP)), HERD_BLOCK,
                [op = *args] __device__() { exponentiate(op); });
    for (int step = 0; step < trellis.frames; step++)
        herd_launch<THREADS>(gpu, dim3(blocks, directions, tiles), THREADS,
                             [op = *args, work, step] __device__() { run_frame(op, work, step); });
    herd_launch<THREADS>(gpu, dim3(1, tiles), THREADS, [op = *args, work, directions] __device__() {
        int sweep = blockIdx.y * HERD_DIRECTIONS, n = threadIdx.x;
        int sequence = blockIdx.y * work.lanes + n;
        for (int direction = 0; direction < directions; direction++)
            work.total(sweep + direction, work.frames - 1);
        __syncthreads();
        if (n < work.lanes && sequence < op.trellis.sequences)
            herd_den_finish(&op, sequence, work.sums_of(sweep + HERD_FORWARD) + n,
                            work.sums_of(sweep + HERD_BACKWARD) + n, work.lanes);
    });
}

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
