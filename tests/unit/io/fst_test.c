/* Reading, printing and concatenating FSTs. */
#include "fst/fst.h"

#include <string.h>

#include "tests/support/files.h"
#include "tests/support/unit.h"

static herd_fst parse(herd_ctx *cx, const char *text) {
    herd_in *in = herd_in_memory(cx, "text", text, strlen(text));
    in->binary = false;
    return herd_read_fst(in, herd_arena_new(cx));
}

static const char *print(herd_ctx *cx, herd_fst fst) {
    herd_out *out = herd_out_memory(cx, false);
    herd_write_fst(out, &fst);
    assert_no_error(cx);
    return herd_out_bytes(out, NULL);
}

static void a_binary_graph_is_what_fstprint_shows(void **state) {
    herd_fst binary = herd_load_fst(*state, EGS_DATA "den.fst");
    assert_true(binary.states > 3);
    assert_string_equal(print(*state, binary),
                        print(*state, herd_load_fst(*state, EGS_DATA "den.txt")));
}

static void a_graph_cut_anywhere_is_refused(void **state) {
    size_t size;
    const char *bytes = herd_test_bytes(*state, EGS_DATA "den.fst", &size);
    for (size_t cut = 0; cut < HERD_MIN(size, 600); cut++) {
        herd_ctx *cx = herd_ctx_new(NULL);
        assert_int_equal(
            herd_read_fst(herd_in_memory(cx, "cut.fst", bytes, cut), herd_arena_new(cx)).states, 0);
        assert_error_has(cx, "cut.fst: byte ");
        herd_ctx_free(cx);
    }
}

static void joining_removes_epsilons_and_keeps_the_cheaper_twin(void **state) {
    herd_fst parts[] = {
        parse(*state, "0 1 5 5 1\n1 0.5\n"),
        parse(*state, "0 1 0 0 2\n0 2 0 0 1\n1 3 7 7\n2 3 7 7 0.25\n2 3 8 8\n3 4\n")};
    assert_string_equal(print(*state, herd_fst_concat(*state, herd_arena_new(*state), parts, 2)),
                        "\n0\t1\t5\t5\t1\n1\t2\t8\t8\t1.5\n1\t2\t7\t7\t1.75\n2\t4\n\n");
}

static void a_state_number_cannot_demand_memory(void **state) {
    parse(*state, "0 2000000000 1 1\n");
    assert_error_has(*state, "cannot have 2000000001 states");
}

RUN_TESTS(TEST(a_binary_graph_is_what_fstprint_shows), TEST(a_graph_cut_anywhere_is_refused),
          TEST(joining_removes_epsilons_and_keeps_the_cheaper_twin),
          TEST(a_state_number_cannot_demand_memory))
