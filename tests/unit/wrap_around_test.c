/* Routes for jobs that move between workers. The expected times are from pencil and paper. */
#include "tests/support/unit.h"

#include "base/random.h"
#include "steps/train/wrap_around.h"

enum { WORKERS = 6, MOST_JOBS = 20 };

/* A state of 55 MB beside a job of 3 s, with PCIe inside a PC and 1 Gb between two. */
static const herd_hand_over_costs tedlium = {.pause = 0.02, .inside = 0.05, .between = 0.55};

typedef struct {
    double end;
    int moves, crossings;
} outcome;

/* Two workers to a PC. It checks what holds of any routes. */
static outcome route(herd_ctx *cx, const double *seconds, int jobs, herd_hand_over_costs costs) {
    herd_worker_speed speeds[WORKERS];
    int archives[MOST_JOBS], sends[WORKERS] = {0}, receives[WORKERS] = {0};
    for (int w = 0; w < WORKERS; w++) {
        speeds[w].host_cache = w % 2 ? speeds[w - 1].host_cache : HERD_NEW(cx, herd_host_cache, 1);
        speeds[w].host_cache->holds = HERD_NEW(cx, bool, MOST_JOBS + 1);
        speeds[w].seconds = seconds[w];
    }
    for (int job = 0; job < jobs; job++)
        archives[job] = job + 1;
    const herd_job_route *routes = herd_route_jobs(cx, speeds, WORKERS, archives, jobs, costs);
    outcome o = {.end = herd_routes_end(cx, speeds, WORKERS, routes, jobs, costs)};
    for (int job = 0; job < jobs; job++) {
        herd_job_route r = routes[job];
        bool moves = r.first != r.last;
        assert_true(moves ? r.share > 0 && r.share < 1 : r.share == 1);
        assert_in_range(sends[r.first] += moves, 0, 1);
        assert_in_range(receives[r.last] += moves, 0, 1);
        assert_true(speeds[r.first].host_cache->holds[job + 1]);
        assert_true(speeds[r.last].host_cache->holds[job + 1]);
        o.moves += moves;
        o.crossings += r.first / 2 != r.last / 2;
    }
    if (o.moves)
        assert_true(o.end < herd_whole_jobs_end(cx, speeds, WORKERS, jobs));
    return o;
}

static const double equal[WORKERS] = {3, 3, 3, 3, 3, 3};

static void seven_jobs_on_six_workers_take_seven_sixths_of_a_job(void **state) {
    outcome o = route(*state, equal, 7, (herd_hand_over_costs){0});
    assert_float_equal(o.end, 3.5, 1e-3);
    assert_int_equal(o.moves, 5);
}

static void nine_jobs_move_only_inside_pcs(void **state) {
    outcome o = route(*state, equal, 9, tedlium);
    assert_float_equal(o.end, 4.5, 0.1);
    assert_int_equal(o.moves, 3);
    assert_int_equal(o.crossings, 0);
}

static void a_hand_over_that_does_not_pay_is_not_made(void **state) {
    for (int jobs = 1; jobs <= WORKERS; jobs++)
        assert_int_equal(route(*state, equal, jobs, tedlium).moves, 0);
    assert_int_equal(route(*state, equal, 12, tedlium).moves, 0);
    herd_hand_over_costs slow = {.inside = 0.05, .between = 5};
    outcome o = route(*state, equal, 7, slow);
    assert_int_equal(o.moves, 1);
    assert_int_equal(o.crossings, 0);
    slow.inside = 5;
    assert_int_equal(route(*state, equal, 7, slow).moves, 0);
}

/* TED-LIUM's 240 iterations. Returns their seconds, and sets the jobs and the least seconds. */
static double tedlium_seconds(herd_ctx *cx, const double *seconds, int *done, double *least) {
    double total = 0;
    for (int jobs = 2; jobs <= 12; jobs++) {
        int iterations = jobs == 2 || jobs == 12 ? 12 : 24, fast = 0;
        for (int w = 0; w < WORKERS; w++)
            fast += seconds[w] == 3;
        int used = HERD_MIN(jobs, WORKERS);
        double speed = HERD_MIN(used, fast) / 3.0 + HERD_MAX(used - fast, 0) / 6.0;
        total += iterations * route(cx, seconds, jobs, tedlium).end;
        *done += iterations * jobs;
        *least += iterations * jobs / speed;
    }
    return total;
}

static void tedliums_schedule_fills_85_percent_of_six_equal_workers(void **state) {
    int done = 0;
    double least = 0, total = tedlium_seconds(*state, equal, &done, &least);
    print_message("%.1f%% full\n", 100 * 3.0 * done / WORKERS / total);
    assert_true(3.0 * done / WORKERS / total >= 0.85);
}

static void with_two_workers_at_half_speed_it_is_within_a_tenth_of_the_least_time(void **state) {
    for (int a = 0; a < WORKERS; a++)
        for (int b = 0; b < a; b++) {
            double seconds[WORKERS] = {3, 3, 3, 3, 3, 3}, least = 0;
            seconds[a] = seconds[b] = 6;
            double total = tedlium_seconds(*state, seconds, &(int){0}, &least);
            print_message("%d and %d slow: %.3f of the least\n", b, a, total / least);
            assert_true(total >= least && total <= 1.1 * least);
        }
}

static void any_speeds_give_sound_routes(void **state) {
    herd_rng rng = herd_rng_new(1);
    int moves = 0;
    for (int trial = 0; trial < 200; trial++) {
        double seconds[WORKERS];
        for (int w = 0; w < WORKERS; w++)
            seconds[w] = 1 + herd_random_below(&rng, 80) / 10.0;
        moves += route(*state, seconds, 1 + herd_random_below(&rng, MOST_JOBS), tedlium).moves;
    }
    assert_true(moves > 200);
}

RUN_TESTS(TEST(seven_jobs_on_six_workers_take_seven_sixths_of_a_job),
          TEST(nine_jobs_move_only_inside_pcs), TEST(a_hand_over_that_does_not_pay_is_not_made),
          TEST(tedliums_schedule_fills_85_percent_of_six_equal_workers),
          TEST(with_two_workers_at_half_speed_it_is_within_a_tenth_of_the_least_time),
          TEST(any_speeds_give_sound_routes))
