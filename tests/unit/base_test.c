/* Contexts and their errors, option parsing, and hand-written text. */
#include "base/options.h"
#include "base/text.h"
#include "tests/support/unit.h"

static void the_first_failure_sticks_and_gains_its_place(void **state) {
    herd_ctx *child = herd_ctx_new(*state);
    herd_fail(child, "need %d bytes", 8);
    herd_fail(child, "a consequence");
    herd_blame(child, "cut.mat");
    herd_ctx_free(child);
    assert_string_equal(herd_error(*state), "cut.mat: need 8 bytes");
    assert_int_equal(herd_status(*state), 255);
    assert_null(herd_try_alloc(*state, 1, 1));
}

static void an_impossible_size_fails_without_aborting(void **state) {
    assert_null(herd_try_alloc(*state, SIZE_MAX / 2, 4));
    assert_error_has(*state, "not enough memory");
}

static void options_take_kaldis_spellings(void **state) {
    bool binary = true, flag = false;
    float scale = 1;
    const char *base = "", *out = "";
    const herd_opt opts[] = {
        HERD_OPT("binary", &binary, ""),      HERD_OPT("a-flag", &flag, ""),
        HERD_OPT("scale", &scale, ""),        HERD_IGNORED("cache", int),
        HERD_OPTIONAL_ARG("base", &base, ""), HERD_ARG("out", &out, ""),
    };
    char *argv[] = {"x", "--binary=False", "--a_flag", "--scale=0.5", "--cache=3", "-", NULL};
    assert_true(herd_parse_args_quietly(*state, argv, opts, HERD_LEN(opts)));
    assert_true(!binary && flag && scale == 0.5F);
    assert_string_equal(base, "");
    assert_string_equal(out, "-");

    char *bad[] = {"x", "--cache=many", "-", NULL};
    assert_false(herd_parse_args_quietly(*state, bad, opts, HERD_LEN(opts)));
    assert_error_has(*state, "invalid option --cache=many: expected --cache=<int>");
}

static void hand_written_lines_keep_their_numbers(void **state) {
    herd_strings lines = herd_clean_lines(*state, "\xef\xbb\xbf one \r\n# note\r\n\tthree # why");
    assert_int_equal(lines.n, 3);
    assert_string_equal(lines.v[0], "one");
    assert_string_equal(lines.v[1], "");
    assert_string_equal(lines.v[2], "three");
}

RUN_TESTS(TEST(the_first_failure_sticks_and_gains_its_place),
          TEST(an_impossible_size_fails_without_aborting), TEST(options_take_kaldis_spellings),
          TEST(hand_written_lines_keep_their_numbers))
