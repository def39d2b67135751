/* The chain denominator and the derivative, a tile of sequences at a time. */
#include "ops/cpu/cpu.h"

/* Each function that takes `lanes` is compiled for each width, so that its sums stay in registers.
 */
#define FOR_WIDTH(lanes, function, ...) \
    ((lanes) == 8    ? function(8, __VA_ARGS__) \
     : (lanes) == 16 ? function(16, __VA_ARGS__) \
                     : function(HERD_MOST_LANES, __VA_ARGS__))

/* One frame of one direction. */
typedef struct {
    const herd_den_graph *graph;
    float leak;
    const float *emissions;
    const float *carried; /* The alphas or onwards of the frame before; NULL in the first. */
    float *next;          /* Those of this frame. */
    float *kept;          /* Its arrivals or betas, if they are wanted. */
    float scales[HERD_MOST_LANES], sums[HERD_MOST_LANES];
} frame;

/* sum = scales * (what the arcs carry) + extra. */
HERD_INLINE void gather(int lanes, const frame *f, const herd_den_arc *arc, const herd_den_arc *end,
                        float extra, float *sum) {
    float total[HERD_MOST_LANES] = {0};
    for (; f->carried && arc < end; arc++) {
        const float *from = f->carried + (ptrdiff_t)arc->from * lanes, weight = arc->weight;
        HERD_EACH_COL (n, lanes)
            total[n] += weight * from[n];
    }
    HERD_EACH_COL (n, lanes)
        sum[n] = total[n] * f->scales[n] + extra;
}

HERD_INLINE void visit_forward(int lanes, frame *f, herd_den_visit visit) {
    const herd_den_arc *arcs = f->graph->passes[HERD_FORWARD].arcs;
    float alpha[HERD_MOST_LANES] = {0}, spare[HERD_MOST_LANES];
    for (int b = visit.first_bundle, arc = visit.first_arc; b < visit.end_bundle; b++) {
        herd_den_bundle bundle = f->graph->bundles[b];
        const float *emission = f->emissions + (ptrdiff_t)bundle.pdf * lanes;
        float *arrival = f->kept ? f->kept + (ptrdiff_t)b * lanes : spare;
        gather(lanes, f, arcs + arc, arcs + bundle.end_arc,
               (f->leak + (f->carried ? 0.0F : 1.0F)) * bundle.entry, arrival);
        HERD_EACH_COL (n, lanes) {
            arrival[n] *= emission[n];
            alpha[n] += arrival[n];
        }
        arc = bundle.end_arc;
    }
    HERD_EACH_COL (n, lanes) {
        f->next[(ptrdiff_t)visit.state * lanes + n] = alpha[n];
        f->sums[n] += alpha[n];
    }
}

HERD_INLINE void visit_backward(int lanes, frame *f, herd_den_visit visit) {
    const herd_den_arc *arcs = f->graph->passes[HERD_BACKWARD].arcs;
    float *beta = f->kept + (ptrdiff_t)visit.state * lanes;
    gather(lanes, f, arcs + visit.first_arc, arcs + visit.end_arc, f->carried ? f->leak : 1, beta);
    for (int b = visit.first_bundle; b < visit.end_bundle; b++) {
        herd_den_bundle bundle = f->graph->bundles[b];
        const float *emission = f->emissions + (ptrdiff_t)bundle.pdf * lanes;
        float *onward = f->next + (ptrdiff_t)b * lanes;
        HERD_EACH_COL (n, lanes) {
            onward[n] = emission[n] * beta[n];
            f->sums[n] += bundle.entry * onward[n];
        }
    }
}

HERD_INLINE void visit_all(int lanes, frame *f, int direction) {
    const herd_den_visit *visits = f->graph->passes[direction].visits;
    for (int i = 0; i < f->graph->states; i++)
        if (direction == HERD_FORWARD)
            visit_forward(lanes, f, visits[i]);
        else
            visit_backward(lanes, f, visits[i]);
}

/* Aligned to a cache line, as the ops' own buffers are. */
static float *new_lanes(const herd_cpu *cpu, size_t count) {
    char *memory = herd_alloc(cpu->cx, count + HERD_MOST_LANES, sizeof(float));
    return (float *)(memory + -(uintptr_t)memory % 64);
}

/* Returns the lanes of s or r for each frame. */
HERD_VECTORISED static float *sweep(const herd_cpu *cpu, const herd_denominator_op *op, int tile,
                                    int direction) {
    const herd_den_trellis *trellis = &op->trellis;
    int lanes = herd_den_lanes(trellis->sequences), frames = trellis->frames;
    bool forward = direction == HERD_FORWARD;
    size_t size = (size_t)lanes * (forward ? trellis->graph.states : trellis->graph.bundle_count);
    float *carried = new_lanes(cpu, 2 * size), *sums = new_lanes(cpu, (size_t)frames * lanes);
    herd_view kept = forward ? trellis->arrivals : trellis->betas;
    frame f = {.graph = &trellis->graph, .leak = op->leak};
    for (int i = 0; i < frames; i++) {
        int t = forward ? i : frames - 1 - i;
        f.emissions = herd_floats(op->emissions, tile * frames + t);
        f.kept = kept.v ? herd_floats(kept, tile * frames + t) : NULL;
        f.next = carried + i % 2 * size;
        FOR_WIDTH(lanes, visit_all, &f, direction);
        for (int n = 0; n < lanes; n++) {
            sums[t * lanes + n] = f.sums[n];
            f.scales[n] = 1 / f.sums[n];
            f.sums[n] = 0;
        }
        f.carried = f.next;
    }
    return sums;
}

HERD_VECTORISED static void exponentiate(const herd_denominator_op *op, int tile, int t) {
    int sequences = op->trellis.sequences, lanes = herd_den_lanes(sequences);
    int used = HERD_MIN(lanes, sequences - tile * lanes), pdfs = op->trellis.graph.pdfs;
    const float *y = herd_floats(op->y, t * sequences + tile * lanes);
    float *emissions = herd_floats(op->emissions, tile * op->trellis.frames + t);
    for (ptrdiff_t pdf = 0; pdf < pdfs; pdf++)
        for (ptrdiff_t n = 0; n < lanes; n++)
            emissions[pdf * lanes + n] = n < used ? y[n * op->y.stride + pdf] : 0;
    HERD_EACH_COL (i, pdfs * lanes)
        emissions[i] = herd_exp(herd_chain_clamp(emissions[i]));
}

void herd_cpu_denominator(const herd_cpu *cpu, const herd_denominator_op *op) {
    int sequences = op->trellis.sequences, lanes = herd_den_lanes(sequences);
    for (int tile = 0; tile < herd_den_tiles(sequences); tile++) {
        for (int t = 0; t < op->trellis.frames; t++)
            exponentiate(op, tile, t);
        const float *s = sweep(cpu, op, tile, HERD_FORWARD);
        const float *r = op->trellis.betas.v ? sweep(cpu, op, tile, HERD_BACKWARD) : s;
        for (int n = 0; n < HERD_MIN(lanes, sequences - tile * lanes); n++)
            herd_den_finish(op, tile * lanes + n, s + n, r + n, lanes);
    }
}

/* The lanes of each pdf's posterior in one row of the trellis, before their norms. */
HERD_INLINE void sum_occupancies(int lanes, const herd_den_trellis *trellis, int row,
                                 float *products) {
    const herd_den_graph *graph = &trellis->graph;
    const float *arrivals = herd_floats(trellis->arrivals, row);
    const float *betas = herd_floats(trellis->betas, row);
    for (int pdf = 0; pdf < graph->pdfs; pdf++) {
        float total[HERD_MOST_LANES] = {0};
        for (int i = graph->first_member[pdf]; i < graph->first_member[pdf + 1]; i++) {
            const float *arrival = arrivals + (ptrdiff_t)graph->members[i].bundle * lanes;
            const float *beta = betas + (ptrdiff_t)graph->members[i].state * lanes;
            HERD_EACH_COL (n, lanes)
                total[n] += arrival[n] * beta[n];
        }
        memcpy(products + (ptrdiff_t)pdf * lanes, total, lanes * sizeof *total);
    }
}

HERD_INLINE void differentiate(const herd_chain_derivative_op *op, int row, const float *products,
                               ptrdiff_t lanes) {
    herd_chain_factors factors = herd_chain_factors_of(op, row);
    const float *y = herd_floats(op->y, row), *posteriors = herd_floats(op->posteriors, row);
    float *dy = herd_floats(op->dy, row), norm = herd_floats(op->trellis.norms, 0)[row];
    for (int c = 0; c < op->y.cols; c++)
        dy[c] = products[c * lanes];
    HERD_EACH_COL (c, op->y.cols)
        dy[c] = herd_chain_slope(factors, y[c], posteriors[c] - norm * dy[c]);
    if (!op->xent_dy.v)
        return;
    float *xent_dy = herd_floats(op->xent_dy, row), scale = op->xent * factors.posterior;
    HERD_EACH_COL (c, op->y.cols)
        xent_dy[c] = herd_times(scale, posteriors[c]);
}

HERD_VECTORISED void herd_cpu_chain_derivative(const herd_cpu *cpu,
                                               const herd_chain_derivative_op *op) {
    int sequences = op->trellis.sequences, frames = op->trellis.frames;
    int lanes = herd_den_lanes(sequences);
    float *products = new_lanes(cpu, (size_t)op->y.cols * lanes);
    for (int row = 0; row < op->trellis.betas.rows; row++) {
        int first = row / frames * lanes;
        FOR_WIDTH(lanes, sum_occupancies, &op->trellis, row, products);
        for (int n = 0; n < HERD_MIN(lanes, sequences - first); n++)
            differentiate(op, row % frames * sequences + first + n, products + n, lanes);
    }
}

void herd_cpu_chain_check(const herd_cpu *cpu, const herd_chain_check_op *op) {
    (void)cpu;
    double numerator = 0, denominator = 0, imbalance = 0;
    for (int n = 0; n < op->denominator.rows; n++) {
        numerator += herd_doubles(op->numerator, 0)[n];
        denominator += herd_doubles(op->denominator, n)[HERD_DEN_LOG_PROB];
        imbalance += herd_doubles(op->denominator, n)[HERD_DEN_BALANCE] - 1;
    }
    herd_chain_decide(op, numerator, denominator, imbalance);
}
