/* The rows that natural gradient counts for a Tdnn's gaps, read in place and from a copy. The
 * stored chain cases of tests/programs/parity hold the first way against Kaldi. */
#include "tests/support/toy.h"
#include "tests/support/unit.h"

#define NETWORK(input) \
    INPUT LAYER("t", "Tdnn", "input-dim=5 output-dim=4 time-offsets=-1,0 rank-in=3 rank-out=2", \
                input) \
        OUTPUT("Append(Offset(t, -3), Offset(t, -2), t, Offset(t, 1), Offset(t, 3))")

static herd_mat trained(herd_ctx *cx, const char *config) {
    herd_toy *toy = herd_toy_new(cx, config, (herd_toy_shape){6, 1, 4},
                                 (herd_engine_settings){.purpose = HERD_FOR_TRAINING});
    herd_as_updatable(herd_toy_component(toy, "t"))->learning_rate = 0.1F;
    for (int step = 0; step < 3; step++)
        herd_toy_step(toy, herd_toy_control(HERD_DRAW_RANDOM, step));
    assert_no_error(cx);
    return herd_toy_floats(toy, "t", "<LinearParams>");
}

static void an_input_that_must_be_copied_gives_the_same_weights(void **state) {
    herd_mat in_place = trained(*state, NETWORK("input"));
    herd_mat copied = trained(*state, NETWORK("Sum(Scale(0.5, input), Scale(0.5, input))"));
    for (int r = 0; r < copied.rows; r++)
        for (int c = 0; c < copied.cols; c++)
            assert_float_equal(*herd_at(copied, r, c), *herd_at(in_place, r, c), 1e-3);
}

RUN_TESTS(TEST(an_input_that_must_be_copied_gives_the_same_weights))
