/* CUDA op: the chain denominator, for a graph of any size.
 *
 * A sweep is one direction of one tile, and one kernel takes all frames of all sweeps. A block does
 * some chunks of one frame of one sweep. It copies a chunk's tables and emissions to shared memory,
 * waits until the blocks of the frame before have ended, and copies the lines that the chunk's arcs
 * come from. Blocks take their work in the order in which they start, so those that a block waits
 * for are always running, however few fit on the card. */
#include "ops/cuda/async_copy.cuh"
#include "ops/cuda/denominator.cuh"

enum {
    WAYS = HERD_WARP / SLOT, /* The slots of a warp. */
    WARPS = HERD_BLOCK / HERD_WARP,
    SLOTS = WARPS * WAYS,
    RESIDENT = 4,      /* The blocks that a processor's registers must hold. */
    MOST_BLOCKS = 128, /* Of a sweep's frame. Each reads the partial sums of all. */
    ARCS_IN_FLIGHT = 4,
    COUNTER_STRIDE = 32, /* Each counter has a cache line of its own. */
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

/* What the block of a thread that counts up has written before is seen by the block of a thread
 * that reads the new count. */
static HERD_DEVICE void count_up(unsigned *counter) {
#if __CUDA_ARCH__ >= 700
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" : : "l"(counter) : "memory");
#else
    __threadfence();
    atomicAdd(counter, 1U);
#endif
}

/* An acquiring load empties the processor's L1 cache, so it comes only once. */
static HERD_DEVICE void await_count(const unsigned *counter, unsigned count) {
    while (*(const volatile unsigned *)counter < count) {
    }
#if __CUDA_ARCH__ >= 700
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
#else
    __threadfence();
#endif
}

/* The workspace of the sweeps. */
struct sweeps {
    float *carried;     /* Two frames of alphas or onwards. */
    float *partials;    /* Two frames of each block's share of s or r. */
    float *sums;        /* Each frame's s or r. */
    unsigned *counters; /* The blocks that have started, and those of each sweep that have ended. */
    size_t carried_size;
    int count, directions, blocks, lanes, frames;

    HERD_DEVICE lanes_of carried_at(int sweep, int step) const {
        return {carried + (2 * sweep + step % 2) * carried_size, lanes};
    }
    HERD_DEVICE lanes_of partials_at(int sweep, int step) const {
        return {partials + (size_t)(2 * sweep + step % 2) * blocks * lanes, lanes};
    }
    HERD_DEVICE float *sums_of(int sweep) const {
        return sums + (size_t)sweep * frames * lanes;
    }
    HERD_DEVICE unsigned *ended(int sweep) const {
        return counters + (1 + sweep) * COUNTER_STRIDE;
    }
    HERD_DEVICE int frame_of(int sweep, int step) const {
        return sweep % directions == HERD_FORWARD ? step : frames - 1 - step;
    }

    /* The same number in all threads of a block, and a higher one in blocks that start later. */
    HERD_DEVICE int take_ticket() const {
        __shared__ int ticket;
        if (threadIdx.x == 0)
            ticket = (int)atomicInc(counters, gridDim.x - 1);
        __syncthreads();
        return ticket;
    }

    HERD_DEVICE void await_steps(int sweep, int steps) const {
        if (threadIdx.x == 0)
            await_count(ended(sweep), steps * blocks);
        __syncthreads();
    }

    HERD_DEVICE void end_block(int sweep) const {
        __syncthreads();
        if (threadIdx.x == 0)
            count_up(ended(sweep));
    }

    /* The s or r of a step that has ended. One block `keeps` it. */
    HERD_DEVICE herd_quad total(int sweep, int step, bool keeps) const {
        herd_quad sum = {};
        HERD_UNROLLED (i, MOST_BLOCKS / SLOTS) {
            int block = threadIdx.x / SLOT + i * SLOTS;
            herd_quad share =
                herd_load_shared_result(&partials_at(sweep, step)[min(block, blocks - 1)]);
            sum = sum + (block < blocks ? share : herd_quad{});
        }
        sum = sum_of_block(sum);
        if (keeps && threadIdx.x < lanes / 4)
            lanes_of(sums_of(sweep), lanes)[frame_of(sweep, step)] = sum;
        return sum;
    }
};

/* What visits read: a chunk's tables and lines, or the graph's tables and whole rows. */
struct sources {
    const herd_den_arc *arcs;
    const herd_den_bundle *bundles;
    lanes_of emissions, carried;
};

/* A thread's part in one frame of a sweep. SHARED_BY slots work on one visit. */
struct frame {
    lanes_of next, kept;
    bool first, keeps, owns_lanes;
    float leak;
    herd_quad scales, sums;

    template <int SHARED_BY>
    HERD_DEVICE herd_quad gather(const sources &in, int arc, int end, float extra) const {
        herd_quad sum = {};
        auto add = [&](int i, bool present) {
            int2 taken = ((const int2 *)in.arcs)[i];
            sum = sum + (present ? __int_as_float(taken.y) : 0) * in.carried[taken.x];
        };
        if (first)
            return HERD_QUAD(i, extra);
        if (end == arc + 1) { /* Most states have a self-loop that is a bundle of its own. */
            add(arc, true);
        } else {
#pragma unroll 1
            for (arc += threadIdx.x / SLOT % SHARED_BY; arc < end;
                 arc += ARCS_IN_FLIGHT * SHARED_BY)
                HERD_UNROLLED (i, ARCS_IN_FLIGHT)
                    add(min(arc + i * SHARED_BY, end - 1), arc + i * SHARED_BY < end);
            sum = SHARED_BY == SLOTS ? sum_of_block(sum) : SHARED_BY > 1 ? sum_of_slots(sum) : sum;
        }
        return HERD_QUAD(i, sum[i] * scales[i] + extra);
    }

    template <int SHARED_BY> HERD_DEVICE void forward(const sources &in, herd_den_visit visit) {
        bool writes = owns_lanes && threadIdx.x / SLOT % SHARED_BY == 0;
        herd_quad alpha = {};
        for (int b = visit.first_bundle, arc = visit.first_arc; b < visit.end_bundle; b++) {
            herd_den_bundle bundle = in.bundles[b];
            herd_quad arrival = in.emissions[bundle.pdf];
            arrival =
                arrival * gather<SHARED_BY>(in, arc, bundle.end_arc, (leak + first) * bundle.entry);
            if (writes && keeps)
                __stcs((float4 *)&kept[bundle.number], *(float4 *)&arrival);
            alpha = alpha + arrival;
            arc = bundle.end_arc;
        }
        if (writes) {
            next[visit.state] = alpha;
            sums = sums + alpha;
        }
    }

    template <int SHARED_BY> HERD_DEVICE void backward(const sources &in, herd_den_visit visit) {
        int way = threadIdx.x / SLOT % SHARED_BY;
        herd_quad beta = gather<SHARED_BY>(in, visit.first_arc, visit.end_arc, first ? 1 : leak);
        if (owns_lanes && way == 0)
            __stcs((float4 *)&kept[visit.state], *(float4 *)&beta);
#pragma unroll 1
        for (int b = visit.first_bundle + way; owns_lanes && b < visit.end_bundle; b += SHARED_BY) {
            herd_den_bundle bundle = in.bundles[b];
            herd_quad onward = in.emissions[bundle.pdf] * beta;
            next[bundle.number] = onward;
            sums = sums + bundle.entry * onward;
        }
    }

    template <int SHARED_BY>
    HERD_DEVICE void update(int direction, const sources &in, herd_den_visit visit) {
        if (direction == HERD_FORWARD)
            forward<SHARED_BY>(in, visit);
        else
            backward<SHARED_BY>(in, visit);
    }

    /* A warp's task is one heavy visit, or a light one for each slot. */
    HERD_DEVICE void update_all(int direction, const sources &in, const herd_den_chunk &chunk) {
        int heavy = chunk.heavy, count = chunk.count;
        for (int task = threadIdx.x / HERD_WARP; heavy + (task - heavy) * WAYS < count;
             task += WARPS) {
            int light = heavy + (task - heavy) * WAYS + threadIdx.x / SLOT % WAYS;
            if (task < heavy)
                update<WAYS>(direction, in, chunk.visits[task]);
            else if (light < count)
                update<1>(direction, in, chunk.visits[light]);
        }
    }
};

/* A block's shared memory. */
struct __align__(128) staging {
    float lines[HERD_CHUNK_LINES * HERD_MOST_LANES];
    herd_den_chunk chunk;

    HERD_DEVICE void load(const herd_den_chunk *from) {
        for (int i = threadIdx.x; i < (int)(sizeof chunk / sizeof(uint4)); i += HERD_BLOCK)
            herd_start_copy((uint4 *)&chunk + i, (const uint4 *)from + i);
        wait();
    }

    /* Starts to fill some lines with their items of a row, once ready() has returned. */
    template <class F> HERD_DEVICE void fill(int first, int end, lanes_of row, int lanes, F ready) {
        int items[HERD_CHUNK_LINES / SLOTS];
        HERD_UNROLLED (i, HERD_CHUNK_LINES / SLOTS) {
            int line = threadIdx.x / SLOT + i * SLOTS;
            bool wanted = line >= first && line < end && threadIdx.x % SLOT < lanes / 4;
            items[i] = wanted ? chunk.items[line] : -1;
        }
        herd_quad *to = &lanes_of(lines, lanes)[threadIdx.x / SLOT];
        ready();
        HERD_UNROLLED (i, HERD_CHUNK_LINES / SLOTS)
            if (items[i] >= 0)
                herd_start_copy(to + i * SLOTS * row.step, &row[items[i]]);
    }

    HERD_DEVICE void wait() {
        herd_commit_copies();
        herd_await_copies();
        __syncthreads();
    }
};

static HERD_DEVICE void run_block(const herd_denominator_op &op, const sweeps &work) {
    __shared__ staging staged;
    int ticket = work.take_ticket(), block = ticket % work.blocks;
    int sweep = ticket / work.blocks % work.count, step = ticket / work.blocks / work.count;
    int direction = sweep % work.directions;
    int row = sweep / work.directions * work.frames + work.frame_of(sweep, step);
    const herd_den_pass &pass = op.trellis.graph.passes[direction];
    const herd_view &kept = direction == HERD_FORWARD ? op.trellis.arrivals : op.trellis.betas;
    lanes_of emissions(herd_floats(op.emissions, row), work.lanes), lines(staged.lines, work.lanes);
    lanes_of carried = work.carried_at(sweep, step + 1);
    frame f = {.next = work.carried_at(sweep, step),
               .kept = {herd_floats(kept, row), work.lanes},
               .first = step == 0,
               .keeps = kept.v != NULL,
               .owns_lanes = threadIdx.x % SLOT < work.lanes / 4,
               .leak = op.leak,
               .scales = HERD_QUAD(i, 1.0F)};
    /* A block without chunks waits too, because the count of ended blocks must keep to steps. */
    if (block >= pass.chunk_count)
        work.await_steps(sweep, step);
    for (int chunk = block; chunk < pass.chunk_count; chunk += work.blocks) {
        bool waits = chunk == block && step > 0;
        if (chunk > block)
            __syncthreads();
        staged.load(pass.chunks + chunk);
        staged.fill(0, staged.chunk.emissions, emissions, work.lanes, [] {});
        if (step > 0)
            staged.fill(staged.chunk.emissions, HERD_CHUNK_LINES, carried, work.lanes, [&] {
                if (waits)
                    work.await_steps(sweep, step);
            });
        if (waits) {
            herd_quad before = work.total(sweep, step - 1, block == 0);
            f.scales = HERD_QUAD(i, __fdividef(1, before[i]));
        }
        staged.wait();
        if (staged.chunk.count)
            f.update_all(direction, {staged.chunk.arcs, staged.chunk.bundles, lines, lines},
                         staged.chunk);
        else
            f.update<SLOTS>(direction, {pass.arcs, op.trellis.graph.bundles, emissions, carried},
                            staged.chunk.visits[0]);
    }
    herd_quad sums = sum_of_block(f.sums);
    if (threadIdx.x < work.lanes / 4)
        work.partials_at(sweep, step)[block] = sums;
    work.end_block(sweep);
}

/* Ends the sweeps of one tile. */
static HERD_DEVICE void finish(const herd_denominator_op &op, const sweeps &work, int tile) {
    int sweep = tile * work.directions, n = threadIdx.x, sequence = tile * work.lanes + n;
    for (int direction = 0; direction < work.directions; direction++)
        work.total(sweep + direction, work.frames - 1, true);
    __syncthreads();
    if (n < work.directions)
        *work.ended(sweep + n) = 0;
    if (n < work.lanes && sequence < op.trellis.sequences)
        herd_den_finish(&op, sequence, work.sums_of(sweep) + n,
                        work.sums_of(sweep + work.directions - 1) + n, work.lanes);
}

template <int TYPE> static HERD_DEVICE void exponentiate(const herd_denominator_op &op) {
    strip s(op.trellis, op.trellis.graph.pdfs);
    strip_rows<TYPE> ys(op.y, s);
    EACH_LANE_QUAD(k, n, c, s.lanes) {
        herd_quad y = n < s.rows ? ys[k] : herd_quad{};
        HERD_UNROLLED (i, 4)
            s.at(n, c + i) = herd_exp(herd_chain_clamp(y[i]));
    }
    __syncthreads();
    lanes_of emissions(herd_floats(op.emissions, s.row), s.lanes);
    EACH_SLOT_PDF(c, n, s.lanes)
    if (s.first_pdf + c < op.trellis.graph.pdfs)
        emissions[s.first_pdf + c] = HERD_QUAD(i, s.at(n + i, c));
}

template <int TYPE> static void launch_emissions(herd_gpu *gpu, const herd_denominator_op *args) {
    herd_launch(gpu, args->emissions.rows * herd_blocks(args->trellis.graph.pdfs, STRIP),
                HERD_BLOCK, [op = *args] __device__() { exponentiate<TYPE>(op); });
}

void herd_cuda_denominator(herd_gpu *gpu, const herd_denominator_op *args) {
    const herd_den_trellis &trellis = args->trellis;
    const herd_den_graph &graph = trellis.graph;
    int tiles = herd_den_tiles(trellis.sequences), lanes = herd_den_lanes(trellis.sequences);
    int directions = trellis.betas.v ? HERD_DIRECTIONS : 1, count = tiles * directions;
    int chunks =
        HERD_MAX(graph.passes[HERD_FORWARD].chunk_count, graph.passes[directions - 1].chunk_count);
    int blocks = (int)herd_blocks(chunks, herd_blocks(chunks, MOST_BLOCKS));
    auto floats = [&](size_t each) {
        return (float *)herd_cuda_workspace(gpu, count * each * sizeof(float));
    };
    size_t carried = (size_t)HERD_MAX(graph.states, graph.bundle_count) * lanes;
    sweeps work = {.carried = floats(2 * carried),
                   .partials = floats(2 * blocks * lanes),
                   .sums = floats((size_t)trellis.frames * lanes),
                   .counters = herd_cuda_counters(gpu, (1 + count) * COUNTER_STRIDE),
                   .carried_size = carried,
                   .count = count,
                   .directions = directions,
                   .blocks = blocks,
                   .lanes = lanes,
                   .frames = trellis.frames};

    HERD_FOR_TYPE(launch_emissions, args->y.type, herd_is_simple(args->y, args->y.type))(gpu, args);
    herd_launch<RESIDENT * HERD_BLOCK>(gpu, trellis.frames * count * blocks, HERD_BLOCK,
                                       [op = *args, work] __device__() { run_block(op, work); });
    herd_launch(gpu, tiles, HERD_BLOCK,
                [op = *args, work] __device__() { finish(op, work, blockIdx.x); });
}
