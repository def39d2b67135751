/* The graphs of steps, on a CPU that pretends to record them. */
#include "program/executor.h"
#include "program/mix.h"
#include "tests/support/unit.h"

enum { STEPS = 5, RESERVE = 3 << 20 };

static int attempts, graphs;
static size_t free_bytes;

static size_t room(herd_dev *dev) {
    (void)dev;
    return free_bytes;
}

static void *refuse(herd_dev *dev, const herd_order *order) {
    (void)dev, (void)order;
    attempts++;
    return NULL;
}

static void *keep(herd_dev *dev, const herd_order *order) {
    (void)dev, (void)order;
    graphs++;
    return &graphs;
}

static void replay_nothing(herd_dev *dev, void *graph) {
    (void)dev, (void)graph;
}

static void forget(herd_dev *dev, void *graph) {
    (void)dev, (void)graph;
    graphs--;
}

static void ignore_results(void *arg, int64_t tag, const void *outbox) {
    (void)arg, (void)tag, (void)outbox;
}

static void run_steps(herd_executor *executor, herd_program *p) {
    herd_program_finish(p, false);
    herd_loaded *loaded = herd_executor_load(executor, p);
    for (int step = 0; step < STEPS && herd_executor_begin(executor, loaded); step++)
        herd_executor_submit(executor, loaded, ignore_results, NULL, step);
    herd_executor_drain(executor);
    assert_no_error(p->cx);
}

/* Each step adds 1 to a number, which is returned. */
static float count_steps(herd_ctx *cx, size_t left) {
    herd_dev *dev = herd_cpu_open(cx);
    dev->room = room;
    dev->record = refuse;
    dev->reserve = RESERVE;
    free_bytes = left;
    attempts = 0;
    float count = 0;
    herd_view view = {.v = &count, .rows = 1, .cols = 1, .stride = 1};
    herd_executor *executor = herd_executor_new(cx, dev, HERD_RUN_RECORDED);
    herd_program *p = herd_program_new(cx, dev);
    HERD_EMIT(p, sum_cols, .sums = view, .x = herd_mix_constant(1, 1, 1), .accumulate = true);
    run_steps(executor, p);
    return count;
}

static void a_step_whose_graph_is_refused_runs_without_it(void **state) {
    assert_float_equal(count_steps(*state, RESERVE), STEPS, 0);
    assert_int_equal(attempts, 1);
}

static void graphs_leave_the_last_of_the_reserve(void **state) {
    assert_float_equal(count_steps(*state, RESERVE / 4), STEPS, 0);
    assert_int_equal(attempts, 0);
}

static void graphs_are_freed_with_the_arena_that_they_use(void **state) {
    herd_dev *dev = herd_cpu_open(*state);
    dev->record = keep;
    dev->replay = replay_nothing;
    dev->forget = forget;
    herd_executor *executor = herd_executor_new(*state, dev, HERD_RUN_RECORDED);
    const int rows[] = {200, 100, 400}, kept[] = {1, 2, 1};
    for (int i = 0; i < HERD_LEN(rows); i++) {
        herd_program *p = herd_program_new(*state, dev);
        HERD_EMIT(p, gather, .y = herd_buffer_new(p, HERD_OUTBOX, HERD_F32, rows[i], 16),
                  .x = herd_mix_zero(rows[i], 16));
        run_steps(executor, p);
        assert_int_equal(graphs, kept[i]);
    }
    herd_executor_release(executor);
    assert_int_equal(graphs, 0);
}

RUN_TESTS(TEST(graphs_are_freed_with_the_arena_that_they_use),
          TEST(a_step_whose_graph_is_refused_runs_without_it),
          TEST(graphs_leave_the_last_of_the_reserve))
