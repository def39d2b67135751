/* The chain objective and its derivative, against sums over every path of tiny graphs. */
#include "program/executor.h"
#include "tests/support/graphs.h"
#include "tests/support/unit.h"
#include "train/chain/denominator.h"
#include "train/chain/numerator.h"

enum { STATES = 3, PDFS = 4, FRAMES = 3, SEQUENCES = 2, ROWS = FRAMES * SEQUENCES };
#define LEAK 0.1F

typedef struct {
    herd_fst graph, fsts[SEQUENCES];
    bool generic;
    double initial[STATES];
    float y[ROWS][PDFS], dy[ROWS][PDFS];
    double totals[HERD_CHAIN_TOTALS];
} problem;

static void compute_initial_probs(problem *q) {
    const herd_fst *g = &q->graph;
    double now[STATES] = {1};
    for (int step = 0; step < 100; step++) {
        double next[STATES] = {0}, total = 0;
        for (int s = 0; s < STATES; s++) {
            double out = exp(-g->finals[s]);
            for (int i = g->first[s]; i < g->first[s + 1]; i++)
                out += exp(-g->arcs[i].cost);
            for (int i = g->first[s]; i < g->first[s + 1]; i++)
                next[g->arcs[i].to] += now[s] * exp(-g->arcs[i].cost) / out;
            q->initial[s] += now[s] / 100;
        }
        for (int s = 0; s < STATES; s++)
            total += next[s];
        for (int s = 0; s < STATES; s++)
            now[s] = next[s] / total;
    }
}

static problem *problem_of(herd_ctx *cx, int seed, bool generic) {
    problem *q = HERD_NEW(cx, problem, 1);
    herd_rng rng = herd_rng_new(seed);
    q->graph = random_graph(cx, &rng, STATES, 2, PDFS);
    q->generic = generic;
    compute_initial_probs(q);
    for (int n = 0; n < SEQUENCES; n++)
        q->fsts[n] = generic ? random_graph(cx, &rng, STATES, 2, PDFS)
                             : random_lattice(cx, &rng, FRAMES, PDFS);
    for (int i = 0; i < ROWS * PDFS; i++)
        q->y[i / PDFS][i % PDFS] = (float)herd_random_gauss(&rng);
    return q;
}

/* The weight of all paths from state s at frame t. A path of the denominator may jump before each
 * frame and after the last, and ends anywhere. */
static double paths(const problem *q, const herd_fst *fst, int n, int t, int s, bool may_jump) {
    bool leaky = fst == &q->graph;
    double sum = t < FRAMES ? 0 : leaky ? 1 : exp(-fst->finals[s]);
    for (int to = 0; leaky && may_jump && to < STATES; to++)
        sum += LEAK * q->initial[to] * paths(q, fst, n, t, to, false);
    for (int i = fst->first[s]; t < FRAMES && i < fst->first[s + 1]; i++) {
        herd_arc arc = fst->arcs[i];
        sum += exp((double)q->y[t * SEQUENCES + n][arc.label - 1] - arc.cost) *
               paths(q, fst, n, t + 1, arc.to, true);
    }
    return sum;
}

static double by_brute_force(const problem *q) {
    double objective = 0;
    for (int n = 0; n < SEQUENCES; n++) {
        double denominator = 0;
        for (int s = 0; s < STATES; s++)
            denominator += q->initial[s] * paths(q, &q->graph, n, 0, s, true);
        objective += log(paths(q, &q->fsts[n], n, 0, 0, false) / denominator);
    }
    return objective;
}

static herd_view floats(void *values, int rows, int cols) {
    return (herd_view){.v = values, .rows = rows, .cols = cols, .stride = cols, .type = HERD_F32};
}

static double by_herd(herd_ctx *cx, problem *q, herd_forced_draw forced_draw) {
    float ones[ROWS] = {1, 1, 1, 1, 1, 1};
    herd_dev *dev = herd_cpu_open(cx);
    herd_program *p = herd_program_new(cx, dev);
    herd_den_graph graph = herd_den_graph_new(cx, dev, &q->graph);
    herd_numerator tables = {0};
    herd_numerator_set(
        cx, &tables,
        &(herd_chain){.weight = 1, .generic = q->generic, .count = SEQUENCES, .fsts = q->fsts},
        FRAMES, SEQUENCES);
    herd_view y = floats(q->y, ROWS, PDFS);
    herd_view totals = {.v = q->totals,
                        .rows = 1,
                        .cols = HERD_CHAIN_TOTALS,
                        .stride = HERD_CHAIN_TOTALS,
                        .type = HERD_F64};
    herd_numerator_op numerator = herd_emit_numerator(
        p, herd_numerator_grow((herd_numerator_room){0}, &tables), y, SEQUENCES, true);
    herd_denominator_op denominator = herd_emit_denominator(p, &graph, y, SEQUENCES, LEAK, true);
    HERD_EMIT(p, chain_check, totals, numerator.totals, denominator.totals);
    HERD_EMIT(p, chain_derivative, .dy = floats(q->dy, ROWS, PDFS), .y = y,
              .posteriors = numerator.posteriors, .totals = totals, .weight = floats(ones, 1, 1),
              .row_weights = floats(ones, 1, ROWS), .trellis = denominator.trellis,
              .out_of_range = 0.02F, .rng_key = herd_program_rng_key(p, 0));
    herd_program_finish(p, true);
    herd_executor *executor = herd_executor_new(cx, dev, HERD_RUN_IN_ORDER, SIZE_MAX);
    herd_loaded *loaded = herd_executor_load(executor, p);
    void *inbox = herd_executor_begin(executor, loaded);
    assert_no_error(cx);
    *(herd_control *)herd_program_host(p, inbox, p->control) =
        (herd_control){.forced_draw = forced_draw};
    herd_numerator_pack(p, inbox, &numerator, &tables);
    herd_executor_submit(executor, loaded, NULL, NULL, 0);
    return q->totals[HERD_CHAIN_NUMERATOR] - q->totals[HERD_CHAIN_DENOMINATOR];
}

static void objective_and_derivative_are_sums_over_paths(void **state) {
    for (int seed = 0; seed < 20; seed++) {
        problem *q = problem_of(*state, seed, seed % 2);
        assert_float_equal(by_herd(*state, q, HERD_DRAW_TRUE), by_brute_force(q), 1e-5);
        for (int i = 0; i < ROWS * PDFS; i++) {
            problem ahead = *q, behind = *q;
            double rise = (ahead.y[i / PDFS][i % PDFS] += 1e-3F);
            rise -= (behind.y[i / PDFS][i % PDFS] -= 1e-3F);
            assert_float_equal(q->dy[i / PDFS][i % PDFS],
                               (by_brute_force(&ahead) - by_brute_force(&behind)) / rise, 1e-5);
        }
    }
}

static void an_output_out_of_range_is_penalised_when_the_draw_is_true(void **state) {
    problem *q = problem_of(*state, 1, true);
    q->y[2][1] = -40;
    by_herd(*state, q, HERD_DRAW_FALSE);
    float plain = q->dy[2][1];
    by_herd(*state, q, HERD_DRAW_TRUE);
    assert_float_equal(q->dy[2][1] - plain, 0.02 * 10, 1e-6);
}

static void a_minibatch_that_fails_has_no_derivative(void **state) {
    problem *q = problem_of(*state, 1, true);
    q->fsts[1].finals = (float[]){INFINITY, INFINITY, INFINITY};
    by_herd(*state, q, HERD_DRAW_TRUE);
    assert_true(q->totals[HERD_CHAIN_FAILED] != 0);
    for (int i = 0; i < ROWS * PDFS; i++)
        assert_true(q->dy[i / PDFS][i % PDFS] == 0);
}

RUN_TESTS(TEST(objective_and_derivative_are_sums_over_paths),
          TEST(an_output_out_of_range_is_penalised_when_the_draw_is_true),
          TEST(a_minibatch_that_fails_has_no_derivative))
