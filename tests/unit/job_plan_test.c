/* What the driver's planner learns from the workers' answers. */
#include "tests/support/unit.h"

#include "steps/train/job_plan.h"

static herd_job_route whole = {0, 0, 1}, moved = {0, 1, 0.9};

/* Two workers on two PCs, whose jobs have 1000 frames and a state of 50 MB. */
static herd_job_planner planner(herd_ctx *cx) {
    herd_workers *group = HERD_NEW(cx, herd_workers, 1);
    for (int pc = 0; pc < 2; pc++) {
        herd_worker_stats *stats = HERD_NEW(cx, herd_worker_stats, 1);
        *stats = (herd_worker_stats){.seconds_per_frame = 0.01, .state_bytes = 50e6};
        *HERD_PUSH(cx, *group) =
            herd_memdup(cx, &(herd_worker){.pc = pc, .data = stats}, sizeof(herd_worker));
    }
    return (herd_job_planner){.group = group, .job_frames = 1000, .link_speed = HERD_LINK_SPEED};
}

/* The route's last worker reports an iteration's only job. */
static void finish(herd_ctx *cx, herd_job_planner *p, herd_job_route *route, double compute,
                   double transfer) {
    herd_msg *m = herd_msg_new(cx, "trained");
    herd_msg_put_number(m, "job", 1);
    herd_msg_put_number(m, "frames", route == &whole ? 1000 : 100);
    herd_msg_put_number(m, "compute", compute);
    herd_msg_put_number(m, "transfer", transfer);
    herd_job_planner_note(p, 1, (herd_job_plan){.v = route, .n = 1}, route->last, m);
}

static void a_small_part_shows_that_a_worker_is_faster_but_not_slower(void **state) {
    herd_job_planner p = planner(*state);
    const herd_worker_stats *stats = p.group->v[1]->data;
    finish(*state, &p, &moved, 5, 0.5);
    assert_float_equal(stats->seconds_per_frame, 0.01, 1e-9);
    finish(*state, &p, &moved, 0.1, 0.5);
    assert_float_equal(stats->seconds_per_frame, 0.001, 1e-9);
}

static void a_link_that_was_slow_once_is_trusted_again(void **state) {
    herd_job_planner p = planner(*state);
    finish(*state, &p, &moved, 1, 10);
    assert_true(p.link_speed < HERD_LINK_SPEED / 10);
    for (int iteration = 0; iteration < 150; iteration++)
        finish(*state, &p, &whole, 10, 0);
    assert_true(p.link_speed > HERD_LINK_SPEED / 2);
}

RUN_TESTS(TEST(a_small_part_shows_that_a_worker_is_faster_but_not_slower),
          TEST(a_link_that_was_slow_once_is_trusted_again))
