/* Steps on a device that has no memory for their graphs. */
#include "program/executor.h"
#include "program/mix.h"
#include "tests/support/unit.h"

enum { STEPS = 5, RESERVE = 3 << 20 };

static int attempts;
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

static void ignore_results(void *arg, int64_t tag, const void *outbox) {
    (void)arg, (void)tag, (void)outbox;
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
    herd_program_finish(p, false);
    herd_loaded *loaded = herd_executor_load(executor, p);
    for (int step = 0; step < STEPS && herd_executor_begin(executor, loaded); step++)
        herd_executor_submit(executor, loaded, ignore_results, NULL, step);
    herd_executor_drain(executor);
    assert_no_error(cx);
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

RUN_TESTS(TEST(a_step_whose_graph_is_refused_runs_without_it),
          TEST(graphs_leave_the_last_of_the_reserve))
