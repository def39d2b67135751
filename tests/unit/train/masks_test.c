/* The masks of chain networks, and the orthonormal constraint. Expected values are by hand. */
#include "tests/support/toy.h"
#include "tests/support/unit.h"

enum { SEQUENCES = 400, FRAMES = 60, DIM = 20 };

/* The output of one component for an input of ones. */
static herd_mat mask_of(herd_ctx *cx, const char *type, const char *settings) {
    const char *config =
        herd_format(cx, "input-node name=input dim=20\n" LAYER("m", "%s", "%s", "%s") OUTPUT("m"),
                    type, settings, strcmp(type, "DropoutMask") ? "input" : "m");
    herd_toy *toy = herd_toy_new(cx, config, (herd_toy_shape){SEQUENCES, FRAMES, 0},
                                 (herd_engine_settings){.purpose = HERD_FOR_OUTPUTS});
    for (int i = 0; i < toy->input.rows * toy->input.stride; i++)
        toy->input.v[i] = 1;
    herd_toy_step(toy, herd_toy_control(HERD_DRAW_RANDOM, 3));
    assert_no_error(cx);
    return toy->output;
}

static double mean_power(herd_mat m, int power) {
    double sum = 0;
    for (int r = 0; r < m.rows; r++)
        for (int c = 0; c < m.cols; c++)
            sum += pow(*herd_at(m, r, c), power);
    return sum / m.rows / m.cols;
}

static void general_dropout_keeps_the_mean_and_shares_its_mask(void **state) {
    herd_mat m = mask_of(*state, "GeneralDropout",
                         "dim=20 block-dim=10 time-period=4 dropout-proportion=0.2");
    assert_float_equal(mean_power(m, 1), 1, 0.01);
    assert_float_equal(mean_power(m, 2), 1.25, 0.02);
    for (int r = 0; r < m.rows; r++)
        assert_memory_equal(herd_at(m, r, 10), herd_at(m, r - r / SEQUENCES % 4 * SEQUENCES, 0),
                            10 * sizeof(float));
    assert_memory_not_equal(m.v, herd_at(m, 4 * SEQUENCES, 0), sizeof(float) * SEQUENCES * DIM);

    m = mask_of(*state, "GeneralDropout", "dim=20 continuous=true dropout-proportion=0.3");
    assert_float_equal(mean_power(m, 2), 1 + 1.2 * 1.2 / 12, 0.03);
    assert_memory_equal(m.v, herd_at(m, m.rows - SEQUENCES, 0), sizeof(float) * SEQUENCES * DIM);
}

static void an_lstms_mask_never_closes_its_first_two_gates_at_once(void **state) {
    herd_mat m = mask_of(*state, "DropoutMask", "output-dim=3 dropout-proportion=0.4");
    for (int c = 0; c < 3; c++)
        assert_float_equal(mean_power(herd_mat_block(m, 0, m.rows, c, 1), 1), 0.6, 0.015);
    for (int r = 0; r < m.rows; r++)
        assert_true(*herd_at(m, r, 0) + *herd_at(m, r, 1) >= 1);
}

static void frequency_masks_zero_up_to_their_share_in_few_bands(void **state) {
    for (int regions = 1; regions <= 2; regions++) {
        herd_mat m = mask_of(
            *state, "GeneralDropout",
            herd_format(*state, "dim=20 specaugment-max-proportion=0.5 specaugment-max-regions=%d",
                        regions));
        int most_bands = 0;
        for (int n = 0; n < SEQUENCES; n++) {
            int bands = 0;
            for (int c = 0; c < DIM; c++)
                bands += *herd_at(m, n, c) < *herd_at(m, n, (c + 1) % DIM);
            most_bands = HERD_MAX(most_bands, bands);
            assert_true(mean_power(herd_mat_block(m, n, 1, 0, DIM), 1) >= 0.5);
        }
        assert_in_range(most_bands, regions, 2 * regions - 1);
        assert_float_equal(mean_power(m, 1), 0.75, 0.03);
    }
}

/* Runs of 1 to 4 zeros alternate with gaps of 1 to 12, so 2.5 frames in 9 are zeroed. */
static void time_masks_zero_short_runs_of_whole_frames(void **state) {
    herd_mat m = mask_of(*state, "SpecAugmentTimeMask",
                         "dim=20 zeroed-proportion=0.25 time-mask-max-frames=4");
    assert_float_equal(mean_power(herd_mat_block(m, m.rows / 2, m.rows / 2, 0, DIM), 1), 6.5 / 9,
                       0.02);
    for (int n = 0; n < SEQUENCES; n++)
        for (int r = n, run = 0; r < m.rows; r += SEQUENCES) {
            run = *herd_at(m, r, 0) == 0 ? run + 1 : 0;
            assert_true(run <= 4 && *herd_at(m, r, 0) == *herd_at(m, r, DIM - 1));
        }
}

/* One step from a matrix whose only elements are a diagonal of 1.2 and `second`. */
static void expect_step(herd_ctx *cx, const char *settings, herd_forced_draw forced_draw,
                        float second, const float expected[2]) {
    herd_toy *toy = herd_toy_new(
        cx,
        herd_format(
            cx, INPUT LAYER("a", "Linear", "input-dim=5 param-stddev=0 %s", "input") OUTPUT("a"),
            settings),
        (herd_toy_shape){1, 1, 0}, (herd_engine_settings){.purpose = HERD_FOR_TRAINING});
    herd_mat w = herd_toy_floats(toy, "a", "<Params>");
    memset(toy->targets.v, 0, toy->targets.cols * sizeof(float));
    *herd_at(w, 0, 0) = 1.2F;
    *herd_at(w, 1, 1) = second;
    herd_toy_step(toy, herd_toy_control(forced_draw, 0));
    assert_no_error(cx);
    for (int i = 0; i < 2; i++)
        assert_float_equal(*herd_at(w, i, i), expected[i], 1e-5);
}

/* A singular value m becomes m - 4 speed m (m^2 / s^2 - 1). */
static void the_orthonormal_step_follows_its_formula(void **state) {
    const char *wide = "output-dim=2 orthonormal-constraint=1";
    expect_step(*state, wide, HERD_DRAW_FALSE, 0.5F, (float[]){1.2F, 0.5F});
    expect_step(*state, wide, HERD_DRAW_TRUE, 0.5F, (float[]){0.936F, 0.6875F});
    expect_step(*state, "output-dim=9 orthonormal-constraint=2", HERD_DRAW_TRUE, 0.5F,
                (float[]){1.584F, 0.734375F});
    /* s^2 = 3.0736 / 2.44, and the unevenness of 1.0325 halves the speed. */
    expect_step(*state, "output-dim=2 orthonormal-constraint=-1", HERD_DRAW_TRUE, 1,
                (float[]){1.157054F, 1.051536F});
}

RUN_TESTS(TEST(general_dropout_keeps_the_mean_and_shares_its_mask),
          TEST(an_lstms_mask_never_closes_its_first_two_gates_at_once),
          TEST(frequency_masks_zero_up_to_their_share_in_few_bands),
          TEST(time_masks_zero_short_runs_of_whole_frames),
          TEST(the_orthonormal_step_follows_its_formula))
