/* How many cards a run keeps beside other jobs, runs and users. */
#include "tests/support/unit.h"

#include "steps/train/fair_share.h"

/* The run `exp` holds all cards of these PCs. */
static herd_cluster_status *cluster(herd_ctx *cx, int pcs, int cards) {
    herd_cluster_status *s = HERD_NEW(cx, herd_cluster_status, 1);
    for (int p = 0; p < pcs; p++) {
        herd_cluster_status_pc *pc = HERD_PUSH(cx, s->pcs);
        *pc = (herd_cluster_status_pc){
            .name = herd_format(cx, "pc%d", p + 1), .listed = true, .up = true};
        for (int c = 0; c < cards; c++) {
            HERD_PUSH(cx, pc->cards)->state = "running";
            const char *log = herd_format(cx, "exp/log/worker.%d.2.log", s->running.n + 1);
            *HERD_PUSH(cx, s->running) =
                (herd_cluster_status_job){.dir = "/s5", .log = log, .gpus = 1, .pc = pc->name};
        }
    }
    return s;
}

static herd_cluster_status_job *add_call(herd_ctx *cx, herd_cluster_status *s, const char *log,
                                         int count, int gpus) {
    herd_cluster_status_job *job = HERD_PUSH(cx, s->waiting);
    *job = (herd_cluster_status_job){
        .dir = "/s5", .log = log, .gpus = gpus, .pc = "", .count = count, .waits_for_room = true};
    return job;
}

static const herd_sharing_run run = {.cwd = "/s5", .dir = "exp", .gpus = true, .wanted = 12};

static void jobs_get_what_they_ask_for_up_to_half(void **state) {
    const int asked[] = {1, 2, 3, 40}, kept[] = {5, 4, 3, 3};
    for (int i = 0; i < HERD_LEN(asked); i++) {
        herd_cluster_status *s = cluster(*state, 3, 2);
        add_call(*state, s, "ali/log/align.1.log", asked[i], 1);
        assert_int_equal(herd_fair_share_of(*state, s, run).share, kept[i]);
    }
}

static void only_others_that_wait_for_cards_count(void **state) {
    herd_cluster_status *s = cluster(*state, 3, 2);
    add_call(*state, s, "exp/log/worker.7.log", 1, 1);
    add_call(*state, s, "decode.1.log", 30, 0);
    add_call(*state, s, "lacks-memory.log", 1, 1)->waits_for_room = false;
    add_call(*state, s, "elsewhere.log", 1, 1)->pc = "pc9";
    herd_fair_share fair = herd_fair_share_of(*state, s, run);
    assert_false(fair.others_wait);
    assert_int_equal(fair.share, 6);
}

static void an_odd_card_goes_to_each_run_in_turn(void **state) {
    herd_cluster_status *s = cluster(*state, 3, 1);
    add_call(*state, s, "second/log/worker.1.log", 3, 1);
    herd_sharing_run first = run, second = run;
    second.dir = "second";
    for (int turn = 0; turn < 2; turn++) {
        first.turn = second.turn = turn;
        assert_int_equal(herd_fair_share_of(*state, s, first).share, 2 - turn);
        assert_int_equal(herd_fair_share_of(*state, s, second).share, 1 + turn);
    }
}

static void an_odd_card_can_be_left_to_other_users(void **state) {
    herd_cluster_status *s = cluster(*state, 1, 3);
    s->pcs.v->others_wait = true;
    s->pcs.v->cards.v[2].state = "busy";
    s->running.n = 2;
    herd_sharing_run yielding = run;
    yielding.users_first = true;
    assert_int_equal(herd_fair_share_of(*state, s, run).share, 2);
    assert_int_equal(herd_fair_share_of(*state, s, yielding).share, 1);
}

static void the_cards_that_are_lent_are_where_they_are_wanted(void **state) {
    herd_cluster_status *s = cluster(*state, 3, 2);
    s->pcs.v[1].others_wait = true;
    add_call(*state, s, "job.log", 1, 1)->pc = "pc1";
    herd_ints slots = herd_slots_to_lend(*state, s, run);
    assert_int_equal(slots.n, 6);
    assert_memory_equal(slots.v, ((int[]){1, 2, 3, 4, 5, 6}), 6 * sizeof(int));
    s->waiting.n = 0;
    assert_memory_equal(herd_slots_to_lend(*state, s, run).v, ((int[]){3, 4, 5, 6, 1, 2}),
                        6 * sizeof(int));
    assert_int_equal(herd_fair_share_of(*state, s, run).share, 4);
}

RUN_TESTS(TEST(jobs_get_what_they_ask_for_up_to_half), TEST(only_others_that_wait_for_cards_count),
          TEST(an_odd_card_goes_to_each_run_in_turn), TEST(an_odd_card_can_be_left_to_other_users),
          TEST(the_cards_that_are_lent_are_where_they_are_wanted))
