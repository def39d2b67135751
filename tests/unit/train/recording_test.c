/* The graphs of steps, on a CPU that pretends to record them. */
#include "program/executor.h"
#include "program/graph_cache.h"
#include "program/mix.h"
#include "tests/support/unit.h"

enum { STEPS = 5, RESERVE = 3 << 20, KERNELS = 10 };

static int attempts, graphs, replays;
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
    (void)order;
    dev->kernels = KERNELS;
    attempts++;
    graphs++;
    return &graphs;
}

static void count_replay(herd_dev *dev, void *graph) {
    (void)dev, (void)graph;
    replays++;
}

static void run_all(herd_dev *dev, const herd_order *order) {
    for (int i = 0; i < order->count; i++)
        dev->run(dev, &order->ops[i]);
}

static void forget(herd_dev *dev, void *graph) {
    (void)dev, (void)graph;
    graphs--;
}

static void ignore_results(void *arg, int64_t tag, const void *outbox) {
    (void)arg, (void)tag, (void)outbox;
}

static herd_loaded *load(herd_executor *executor, herd_program *p) {
    herd_program_finish(p, false);
    return herd_executor_load(executor, p);
}

/* Returns how many of the steps were replayed. */
static int run_steps(herd_executor *executor, herd_loaded *loaded, int steps) {
    replays = 0;
    for (int step = 0; step < steps; step++) {
        assert_non_null(herd_executor_begin(executor, loaded));
        herd_executor_submit(executor, loaded, ignore_results, NULL, step);
    }
    herd_executor_drain(executor);
    return replays;
}

/* Each step adds 1 to a number, which is returned. */
static float count_steps(herd_ctx *cx, size_t left) {
    herd_dev *dev = herd_cpu_open(cx);
    dev->room = room;
    dev->record = refuse;
    dev->run_all = run_all;
    dev->reserve = RESERVE;
    free_bytes = left;
    attempts = 0;
    float count = 0;
    herd_view view = {.v = &count, .rows = 1, .cols = 1, .stride = 1};
    herd_executor *executor = herd_executor_new(cx, dev, HERD_RUN_RECORDED, SIZE_MAX);
    herd_program *p = herd_program_new(cx, dev);
    HERD_EMIT(p, sum_cols, .sums = view, .x = herd_mix_constant(1, 1, 1), .accumulate = true);
    run_steps(executor, load(executor, p), STEPS);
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

typedef struct {
    herd_dev *dev;
    herd_executor *executor;
} recorder;

static recorder recorder_for(herd_ctx *cx, int most_graphs) {
    herd_dev *dev = herd_cpu_open(cx);
    dev->record = keep;
    dev->replay = count_replay;
    dev->forget = forget;
    dev->run_all = run_all;
    attempts = 0;
    return (recorder){dev,
                      herd_executor_new(cx, dev, HERD_RUN_RECORDED, (size_t)most_graphs * KERNELS)};
}

static herd_loaded *program_of(recorder r, int rows) {
    herd_program *p = herd_program_new(r.dev->cx, r.dev);
    HERD_EMIT(p, gather, .y = herd_buffer_new(p, HERD_OUTBOX, HERD_F32, rows, 16),
              .x = herd_mix_zero(rows, 16));
    return load(r.executor, p);
}

static void graphs_are_freed_with_the_arena_that_they_use(void **state) {
    recorder r = recorder_for(*state, 10);
    const int rows[] = {200, 100, 400}, kept[] = {1, 2, 1};
    for (int i = 0; i < HERD_LEN(rows); i++) {
        run_steps(r.executor, program_of(r, rows[i]), STEPS);
        assert_int_equal(graphs, kept[i]);
    }
    herd_executor_release(r.executor);
    assert_int_equal(graphs, 0);
}

static void steps_that_are_equally_common_do_not_displace_each_other(void **state) {
    enum { PROGRAMS = 20, MOST = 6 };
    recorder r = recorder_for(*state, MOST);
    herd_loaded *programs[PROGRAMS];
    for (int i = 0; i < PROGRAMS; i++)
        programs[i] = program_of(r, 1);
    for (int step = 0; step < 50 * PROGRAMS; step++)
        run_steps(r.executor, programs[step % PROGRAMS], 1);
    assert_int_equal(graphs, MOST);
    assert_int_equal(attempts, MOST);
}

static void a_common_step_takes_the_place_of_the_rarest(void **state) {
    enum { MOST = 5 };
    recorder r = recorder_for(*state, MOST);
    herd_loaded *programs[MOST];
    for (int i = 0; i < MOST; i++)
        run_steps(r.executor, programs[i] = program_of(r, 1), 1 + (i == 2 ? 3 : 30));
    herd_loaded *late = program_of(r, 1);
    /* First runs do not count. Then it needs twice the 3 uses of the rarest. */
    assert_int_equal(run_steps(r.executor, late, 1 + 5), 0);
    assert_int_equal(run_steps(r.executor, late, 10), 10);
    for (int i = 0; i < MOST; i++)
        assert_int_equal(run_steps(r.executor, programs[i], 1), i != 2);
    assert_int_equal(graphs, MOST);
}

/* X-vector training has another shape in each job. */
static void steps_that_are_long_past_give_way(void **state) {
    enum { MOST = 5, JOB = 1000 };
    recorder r = recorder_for(*state, MOST);
    for (int job = 0; job < 3 * MOST; job++)
        assert_in_range(run_steps(r.executor, program_of(r, 1), JOB), JOB * 9 / 10, JOB);
    assert_int_equal(graphs, MOST);
}

static void a_few_graphs_are_kept_however_large(void **state) {
    recorder r = recorder_for(*state, 0);
    for (int i = 0; i < 2 * HERD_FEWEST_GRAPHS; i++)
        run_steps(r.executor, program_of(r, 1), STEPS);
    assert_int_equal(graphs, HERD_FEWEST_GRAPHS);
}

RUN_TESTS(TEST(graphs_are_freed_with_the_arena_that_they_use),
          TEST(steps_that_are_equally_common_do_not_displace_each_other),
          TEST(a_common_step_takes_the_place_of_the_rarest),
          TEST(steps_that_are_long_past_give_way), TEST(a_few_graphs_are_kept_however_large),
          TEST(a_step_whose_graph_is_refused_runs_without_it),
          TEST(graphs_leave_the_last_of_the_reserve))
