/* The loader's minibatches, against those of real pipes and of Kaldi. */
#include "egs/loader.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "egs/pipeline.h"
#include "os/thread_pool.h"
#include "tests/support/files.h"
#include "tests/support/transcript.h"
#include "tests/support/unit.h"

/* The rspecifier of a pipe, with the programs of this build first on PATH. */
static const char *pipe_of(herd_ctx *cx, const char *commands) {
    const char *build = getenv("HERD_BUILD") ? getenv("HERD_BUILD") : ".";
    setenv("PATH", herd_format(cx, "%s/bin:/usr/bin:/bin", build), true);
    return herd_format(cx, "ark:%s |", commands);
}

static const char *text_egs(herd_ctx *cx, const char *text) {
    return herd_format(cx, "ark:%s",
                       herd_test_file(cx, herd_test_folder(cx), "egs", text, strlen(text)));
}

static const char *transcript(herd_ctx *cx, const char *rspecifier) {
    return herd_test_transcript(cx, herd_loader_open_rspecifier(cx, rspecifier));
}

static void filters_in_the_process_give_the_minibatches_of_the_real_pipe(void **state) {
    static const char *const pipes[][4] = {
        {"", "--frame=random --keep-proportion=4", "frame.egs", "--minibatch-size=3,1"},
        {"", "--frame=1 --left-context=1 --frame-shift=2", "frame.egs", "--minibatch-size=5,2"},
        {"", "", "dense.egs", "--minibatch-size=4 --compress"},
        {"", "--keep-proportion=2", "merged.egs", "--minibatch-size=3"},
        {"-chain", "--frame-shift=2", "chain.cegs", "--minibatch-size=4,2"},
        {"-chain", "", "epsilons.cegs", "--minibatch-size=3"},
        {"-chain", "--frame-shift=1", "generic.cegs", "--minibatch-size=1:4"},
    };
    for (int i = 0; i < HERD_LEN(pipes); i++) {
        const char *const *p = pipes[i];
        const char *commands = herd_format(
            *state,
            "nnet3%s-copy-egs %s ark:" EGS_DATA "%s ark:- | nnet3%s-shuffle-egs --srand=3 "
            "--buffer-size=4 ark:- ark:- | nnet3%s-merge-egs %s ark:- ark:-",
            p[0], p[1], p[2], p[0], p[0], p[3]);
        const char *real =
            transcript(*state, pipe_of(*state, herd_format(*state, "(%s) 2>/dev/null", commands)));
        assert_true(strlen(real) > 1000);
        setenv("PATH", "/nonexistent", true); /* No process could stand in. */
        assert_string_equal(transcript(*state, herd_format(*state, "ark,bg:%s |", commands)), real);
    }
}

static void kaldis_merged_egs_give_the_same_minibatches(void **state) {
    const char *merge = "nnet3-merge-egs --minibatch-size=4 ark:" EGS_DATA "frame.egs ark:-";
    assert_string_equal(transcript(*state, "ark:" EGS_DATA "merged.egs"),
                        transcript(*state, pipe_of(*state, merge)));
    merge = "nnet3-chain-merge-egs --minibatch-size=3 ark:" EGS_DATA "epsilons.cegs ark:-";
    assert_string_equal(transcript(*state, "ark:" EGS_DATA "merged.cegs"),
                        transcript(*state, pipe_of(*state, merge)));
}

static void rows_come_out_time_major_and_only_as_asked(void **state) {
    const char *egs = text_egs(
        *state, "k <Nnet3Eg> <NumIo> 2 <NnetIo> in <I1V> 6 <I1> 0 5 0 <I1> 0 -1 0 <I1> 0 2 0 "
                "<I1> 1 -1 0 <I1> 1 2 0 <I1> 1 5 0 [ 5 ; -1 ; 2 ; 9 ; 12 ; 15 ] </NnetIo> "
                "<NnetIo> out <I1V> 4 <I1> 0 0 0 <I1> 0 1 0 <I1> 1 0 0 <I1> 1 1 0 rows=4 dim=9 "
                "[ 1 1 ] dim=9 [ ] dim=9 [ 2 0.5 3 0.5 ] dim=9 [ 8 1 ] </NnetIo> </Nnet3Eg>");
    const herd_batch *batch = herd_loader_next(herd_loader_open_rspecifier(*state, egs));
    assert_no_error(*state);
    assert_int_equal(batch->sequences, 2);
    assert_memory_equal(batch->io[0].times, ((int[]){-1, 2, 5}), 3 * sizeof(int));
    float dense[8] = {0};
    herd_batch_dense(batch, 0, (int[]){0, 2}, 2,
                     (herd_mat){.v = dense, .rows = 4, .cols = 1, .stride = 2});
    assert_memory_equal(dense, ((float[]){-1, 0, 9, 0, 5, 0, 15, 0}), sizeof dense);

    int starts[5];
    herd_entry entries[4];
    assert_int_equal(batch->io[1].entries, 4);
    herd_batch_sparse(batch, 1, starts, entries);
    assert_memory_equal(starts, ((int[]){0, 1, 3, 3, 4}), sizeof starts);
    assert_memory_equal(entries, ((herd_entry[]){{1, 1}, {2, 0.5f}, {3, 0.5f}, {8, 1}}),
                        sizeof entries);
}

static void sequences_must_share_their_times(void **state) {
    const char *egs = text_egs(*state, "k <Nnet3Eg> <NumIo> 1 <NnetIo> in <I1V> 2 <I1> 0 0 0 "
                                       "<I1> 1 1 0 [ 1 ; 2 ] </NnetIo> </Nnet3Eg>");
    assert_null(herd_loader_next(herd_loader_open_rspecifier(*state, egs)));
    assert_error_has(*state, "k: 'in' does not have the same times");
    assert_error_has(*state, HERD_USE_KALDI);
}

static void a_failure_comes_after_the_good_minibatches(void **state) {
    herd_loader *loader = herd_loader_open_rspecifier(
        *state, pipe_of(*state, "(cat " EGS_DATA "merged.egs; false) | cat"));
    for (int i = 0; i < 3; i++)
        assert_non_null(herd_loader_next(loader));
    assert_no_error(*state);
    assert_null(herd_loader_next(loader));
    assert_error_has(*state, "stage 1 of the command");
}

static void a_loader_stops_whether_it_waits_for_room_or_for_input(void **state) {
    const char *commands[] = {"while cat " EGS_DATA "merged.egs; do :; done",
                              "cat " EGS_DATA "merged.egs; exec sleep 1000"};
    for (int i = 0; i < HERD_LEN(commands); i++) {
        herd_ctx *cx = herd_ctx_new(*state);
        assert_non_null(
            herd_loader_next(herd_loader_open_rspecifier(cx, pipe_of(cx, commands[i]))));
        herd_ctx_free(cx);
    }
    assert_no_error(*state);
}

static void count_call(void *calls, int i) {
    ((int *)calls)[i]++;
}

static void a_thread_pool_does_each_task_once(void **state) {
    herd_thread_pool *thread_pool = herd_thread_pool_new(*state, 3);
    enum { TASKS = 20000, ROUNDS = 200 };
    int *calls = HERD_NEW(*state, int, TASKS);
    for (int round = 0; round < ROUNDS; round++)
        herd_thread_pool_run(thread_pool, count_call, calls, TASKS);
    for (int i = 0; i < TASKS; i++)
        assert_int_equal(calls[i], ROUNDS);
}

RUN_TESTS(TEST(filters_in_the_process_give_the_minibatches_of_the_real_pipe),
          TEST(kaldis_merged_egs_give_the_same_minibatches),
          TEST(rows_come_out_time_major_and_only_as_asked), TEST(sequences_must_share_their_times),
          TEST(a_failure_comes_after_the_good_minibatches),
          TEST(a_loader_stops_whether_it_waits_for_room_or_for_input),
          TEST(a_thread_pool_does_each_task_once))
