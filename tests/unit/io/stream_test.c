/* Kaldi's streams: matrices, pipes and atomic outputs. */
#include <string.h>

#include "egs/pipeline.h"
#include "io/matrix.h"
#include "tests/support/files.h"
#include "tests/support/unit.h"

static herd_in *text(herd_ctx *cx, const char *content) {
    herd_in *in = herd_in_memory(cx, "text", content, strlen(content));
    herd_read_mark(in);
    return in;
}

static void matrix_reads_whole_or_says_where_it_ends(void **state) {
    herd_ctx *cx = *state;
    static const char fm[] = "FM \4\1\0\0\0\4\2\0\0\0\0\0\xc0\x3f\0\0\0\xc0";
    herd_mat m = herd_read_mat(herd_in_memory(cx, "whole.mat", fm, 21));
    assert_int_equal(m.cols, 2);
    assert_float_equal(*herd_at(m, 0, 1), -2.0f, 0);
    herd_out *out = herd_out_memory(cx, true);
    herd_write_mat(out, m);
    assert_int_equal(herd_out_offset(out), 21);
    assert_memory_equal(herd_out_bytes(out, NULL), fm, 21);
    herd_read_mat(herd_in_memory(cx, "cut.mat", fm, 17));
    assert_string_equal(herd_error(cx), "cut.mat: byte 13: need 8 bytes, found 4");
}

static void a_huge_size_is_not_believed(void **state) {
    static const char fm[] = "FM \4\xff\xff\xff\x7f\4\xff\xff\xff\x07....";
    herd_read_mat(herd_in_memory(*state, "huge.mat", fm, sizeof fm - 1));
    assert_error_has(*state, "found 4");
}

static void text_is_read_as_people_save_it(void **state) {
    herd_mat m = herd_read_mat(text(*state, "\xef\xbb\xbf [\r\n\t1\t2.5 \r\n\r\n -3 4e1]"));
    assert_no_error(*state);
    assert_int_equal(m.rows, 2);
    assert_memory_equal(m.v, ((float[]){1, 2.5f, -3, 40}), 4 * sizeof(float));
    herd_read_mat(text(*state, "[ 1 2\n 3,5 4 ]"));
    assert_error_has(*state, "line 2, byte 7: expected a number with a decimal point");
}

static void ragged_rows_are_refused(void **state) {
    herd_read_mat(text(*state, "[ 1 2\n 3 ]"));
    assert_error_has(*state, "row 2 has 1 numbers, and should have 2");
}

static void a_range_picks_a_block(void **state) {
    herd_mat m = herd_load_mat(*state, "echo '[ 1 2 3 ; 4 5 6 ; 7 8 9 ]' |[1:4,2:2]");
    assert_no_error(*state);
    assert_int_equal(m.rows, 2);
    assert_int_equal(m.cols, 1);
    assert_float_equal(*herd_at(m, 1, 0), 9, 0);
}

static void every_stage_of_a_pipe_is_checked(void **state) {
    herd_load_vec(*state, "yes '[ 1 ]' | head -n 1 |");
    herd_load_vec(*state, "yes '[ 1 ]' |");
    assert_no_error(*state);
    herd_load_vec(*state, "echo '[ 1 ]' | (cat; exit 7) | cat |");
    assert_error_has(*state, "stage 2 of the command");
    assert_error_has(*state, "status 7");
}

static void an_output_appears_only_when_closed(void **state) {
    const char *path = herd_test_file(*state, herd_test_folder(*state), "file", "old", 3);
    herd_ctx *abandoned = herd_ctx_new(*state);
    herd_out *lost = herd_out_open(abandoned, path, false),
             *kept = herd_out_open(*state, path, false);
    herd_write_text(lost, "lost");
    herd_write_text(kept, "new");
    herd_out_finish(lost);
    herd_ctx_free(abandoned);
    assert_string_equal(herd_test_bytes(*state, path, NULL), "old");
    herd_out_close(kept);
    assert_string_equal(herd_test_bytes(*state, path, NULL), "new");
}

static void only_plain_pipes_of_herds_programs_are_split(void **state) {
    herd_commands commands = herd_own_pipeline(*state, "no-such --a='x |y'z \"\"|herd b c |");
    assert_int_equal(commands.n, 2);
    assert_string_equal(commands.v[0][1], "--a=x |yz");
    assert_string_equal(commands.v[0][2], "");
    assert_null(commands.v[0][3]);
    assert_string_equal(commands.v[1][0], "b");
    const char *others[] = {"herd a",     "cat x | herd a |", "herd $a |",          "herd \"$a\" |",
                            "herd a* |",  "herd a >b |",      "herd a || herd b |", "herd 'a |",
                            "herd ~/a |", "herd a; herd b |", "/bin/sh a |"};
    for (int i = 0; i < HERD_LEN(others); i++)
        assert_int_equal(herd_own_pipeline(*state, others[i]).n, 0);
}

RUN_TESTS(TEST(matrix_reads_whole_or_says_where_it_ends), TEST(a_huge_size_is_not_believed),
          TEST(text_is_read_as_people_save_it), TEST(ragged_rows_are_refused),
          TEST(a_range_picks_a_block), TEST(every_stage_of_a_pipe_is_checked),
          TEST(an_output_appears_only_when_closed),
          TEST(only_plain_pipes_of_herds_programs_are_split))
